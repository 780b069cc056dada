flow: alerts
tests:
  - name: a failed run is told with its error
    given:
      trigger: failure
      event: {flow: nightly, state: FAILED, error: the disk is full}
      tasks:
        tell: {}
    expect:
      state: SUCCESS
      calls:
        tell: [{messageText: "**Headrace:** nightly failed: the disk is full"}]
