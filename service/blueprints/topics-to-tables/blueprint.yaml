title: Thirty topics to thirty tables
summary: Gives each topic that matches a pattern a table of its own, also those created later.
reads: Kafka
writes: MySQL
tags: [kafka, mysql]
rank: 12
connections:
  - {name: events, kind: kafka, purpose: "The cluster that has the topics `erp.*`."}
  - {name: shop, kind: mysql, purpose: The database for the tables.}
details:
  - >-
    One flow serves up to 1,000 tables. Each has its own columns, and takes its primary key from
    the records' Kafka keys. A record without a key is a dead letter.
steps:
  - text: Create a topic such as `erp.customers`, and send it the sample.
    command: >-
      kafka-console-producer.sh --bootstrap-server 127.0.0.1:9092 --topic erp.customers
      --property parse.key=true < samples/erp-customers.tsv
  - text: Load what is waiting, or serve the flow to keep loading.
    command: headrace run erp
