id: clicks
description: Loads the click logs in S3.

triggers:
  - id: bucket
    type: file
    connection: lake
    path: "clicks/**/*.jsonl*"  # ** spans folders, and the last * takes .gz too
    interval: 1m
    allOrNothing: true  # an object that is cut off leaves no rows
    metadata: {source_file: name, source_line: line}

columns:
  clicked_at: timestamptz

pipeline:
  - {id: clicks, type: postgres, connection: warehouse, table: clicks}
