id: hello
description: Greets whoever is named.

# Inputs are typed. The console makes a form of them.
inputs:
  - {id: name, type: STRING, defaults: world}

# Without a trigger it runs when somebody starts it.
# triggers:
#   - {id: ten, type: schedule, cron: "0 10 * * *"}

# Tasks run in order, and each can use the outputs of those before it.
tasks:
  - {id: greeting, type: return, format: "Hello, {{ inputs.name }}"}
  - {id: say, type: log, message: "{{ outputs.greeting.value }}"}
