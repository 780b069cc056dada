flow: tickets
tests:
  - name: the table becomes what the API has
    given:
      tables:
        tickets: [{id: 7, subject: Closed long ago}]
      source:
        - {id: 1, subject: The lid is loose, assignee: {team: repairs}}
    expect:
      ignore: [assignee]
      rows:
        tickets: [{id: 1, subject: The lid is loose, team: repairs}]
