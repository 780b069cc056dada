flow: copy-customers
tests:
  - name: a changed row replaces its copy, and the others stay
    given:
      tables:
        copy: [{id: 1, name: North Mill}, {id: 2, name: Harbour Tea}]
      source:
        - {id: 1, name: North Mill Ltd, updated_at: "2027-01-04T09:15:00Z"}
    expect:
      ignore: [updated_at]
      rows:
        copy: [{id: 1, name: North Mill Ltd}, {id: 2, name: Harbour Tea}]
