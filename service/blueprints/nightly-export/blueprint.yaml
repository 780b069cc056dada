title: A nightly export of a topic
summary: Runs SQL over a Kafka topic each night, and writes the current rows to a dated CSV file.
reads: Kafka
writes: CSV
tags: [kafka, schedule, sql, tasks]
rank: 15
connections:
  - {name: events, kind: kafka, purpose: The cluster that has the topic `accounts`.}
details:
  - >-
    The query sees the topic as a table, up to where it ended at the start. It joins no consumer
    group. The file appears whole or not at all.
  - The query leaves out tombstones, so an account that one has deleted keeps its last state.
steps:
  - text: Create the topic, and send it the sample.
    command: >-
      kafka-console-producer.sh --bootstrap-server 127.0.0.1:9092 --topic accounts
      < samples/accounts.jsonl
  - text: Run it now. The file is in `out/`.
    command: headrace run export-accounts
