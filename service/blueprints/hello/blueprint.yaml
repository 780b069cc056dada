title: A first flow of tasks
summary: Takes an input, hands one task's output to the next, and writes to the run's log.
reads: Form
writes: Log
tags: [tasks]
rank: 4
details:
  - >-
    A flow of tasks does its steps once for each run, and each run is stored with its inputs,
    outputs and log. Expressions in `{{ }}` are Kestra's, and its type names work too.
steps:
  - text: Run it with a name of your own.
    command: headrace run hello --input name=you
