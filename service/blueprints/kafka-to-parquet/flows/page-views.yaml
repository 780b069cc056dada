id: page-views
description: Archives a topic as Parquet, by day.

triggers:
  - id: topic
    type: kafka
    connection: events
    topic: page-views
    metadata: {kafka_partition: partition, kafka_offset: offset}

# A declared type is the same in every file. Times in JSON stay text until they are declared.
columns:
  viewed_at: timestamptz
  duration_ms: integer

pipeline:
  # It writes page-views/date=2027-01-04/views-000001-….parquet
  - id: archive
    type: parquet
    connection: lake
    path: page-views/views.parquet
    partitionBy: {column: viewed_at, timezone: UTC}
    rotate: {rows: 1000000, every: 15m}  # a file closes at whichever comes first
