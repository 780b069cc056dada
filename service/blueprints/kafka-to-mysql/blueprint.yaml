title: Kafka to MySQL
summary: Upserts a topic of JSON orders into a table, exactly once, and follows its tombstones.
reads: Kafka
writes: MySQL
tags: [kafka, mysql]
rank: 10
connections:
  - {name: events, kind: kafka, purpose: The cluster that has the topic `shop-orders`.}
  - {name: shop, kind: mysql, purpose: The database for the table `orders`.}
details:
  - >-
    In place of Kafka Connect's JDBC sink, with no schema needed. The offsets commit in the same
    transaction as the rows, so a crash neither loses nor doubles one.
  - A missing table is created, and gains a column when the records gain a field.
steps:
  - text: Create the topic, and send it the sample.
    command: >-
      kafka-console-producer.sh --bootstrap-server 127.0.0.1:9092 --topic shop-orders
      < samples/shop-orders.jsonl
  - text: Load what is waiting, or serve the flow to keep loading.
    command: headrace run kafka-orders
