title: Kafka to partitioned Parquet
summary: Archives a topic in S3, with a folder for each day, for DuckDB, Spark or Athena to read.
reads: Kafka
writes: Parquet
tags: [files, kafka, s3]
rank: 14
connections:
  - {name: events, kind: kafka, purpose: The cluster that has the topic `page-views`.}
  - {name: lake, kind: s3, purpose: "The bucket for `page-views/`. Its key must also be able to read."}
details:
  - >-
    In place of Kafka Connect's S3 sink. Rows commit on the local disk, and a file appears in the
    bucket whole, once it is closed. For a local folder, remove the sink's `connection`.
steps:
  - text: Create the topic, and send it the sample.
    command: >-
      kafka-console-producer.sh --bootstrap-server 127.0.0.1:9092 --topic page-views
      < samples/page-views.jsonl
  - text: Archive what is waiting, or serve the flow to keep archiving.
    command: headrace run page-views
