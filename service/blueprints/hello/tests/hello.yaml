flow: hello
tests:
  - name: it greets by name
    given:
      inputs: {name: you}
    expect:
      state: SUCCESS
      logs: ["Hello, you"]
