title: Files in S3 to a table
summary: Loads each new object under a prefix once, and notes where every row came from.
reads: S3
writes: PostgreSQL
tags: [files, postgres, s3]
rank: 31
connections:
  - {name: lake, kind: s3, purpose: "The bucket that has `clicks/`, on Amazon or another S3 server."}
  - {name: warehouse, kind: postgres, purpose: The database for the table `clicks`.}
details:
  - >-
    Each object is tracked by itself, so one that comes late or sorts first is not missed. The
    objects stay where they are. They may be gzipped.
steps:
  - text: Upload the sample.
    command: aws s3 cp samples/clicks.jsonl s3://bucket/clicks/2027/01/04/
  - text: Load what is there, or serve the flow to look every minute.
    command: headrace run clicks
