flow: export-accounts
tests:
  - name: the query's rows are written and counted
    given:
      tasks:
        export:
          source:
            - {account_id: 1, name: North Mill, balance: 99.75}
            - {account_id: 2, name: Harbour Tea, balance: 80.25}
    expect:
      state: SUCCESS
      logs: [Exported 2 accounts]
