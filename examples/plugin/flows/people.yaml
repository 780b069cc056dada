id: people
pipeline:
  - {type: file, path: people.csv}
  - {type: keep, fields: [id, city]}
  - {type: sqlite, path: out/people.db}
