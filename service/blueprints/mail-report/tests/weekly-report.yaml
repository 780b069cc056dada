flow: weekly-report
tests:
  - name: the report goes to whoever is named
    given:
      inputs: {to: finance@example.com}
      secrets: {SMTP_PORT: 587}
      tasks:
        sales: {outputs: {size: 2, uri: "kestra:///sales.ion"}}
        attachment: {outputs: {uri: "kestra:///sales.csv"}}
        send: {}
    expect:
      state: SUCCESS
      calls:
        send: [{to: finance@example.com}]
  - name: a week without sales sends nothing
    given:
      tasks:
        sales: {outputs: {size: 0}}
    expect:
      state: SUCCESS
      calls:
        send: []
