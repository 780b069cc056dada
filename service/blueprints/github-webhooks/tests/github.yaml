flow: github
tests:
  - name: a push gets its commit's message, and a ping is left out
    given:
      messages:
        - headers: {X-GitHub-Event: push}
          value:
            head_commit: {message: Mend the lid}
            repository: {full_name: example/kettle}
            sender: {login: example-bot}
        - headers: {X-GitHub-Event: ping}
          value: {hook_id: 1}
    expect:
      ignore: [loaded_at]
      rows:
        events: [{event: push, repository: example/kettle, sender: example-bot, title: Mend the lid}]
