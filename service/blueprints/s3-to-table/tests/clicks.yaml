flow: clicks
tests:
  - name: a row knows its file and line, and a bad time is a dead letter
    given:
      messages:
        - name: monday.jsonl
          text: |
            {"session": "s-1", "page": "/", "clicked_at": "soon"}
            {"session": "s-1", "page": "/tea", "clicked_at": "2027-01-04T09:15:20Z"}
    expect:
      ignore: [session, clicked_at]
      rows:
        clicks: [{page: /tea, source_file: monday.jsonl, source_line: 2}]
      deadLetters: [{field: clicked_at}]
