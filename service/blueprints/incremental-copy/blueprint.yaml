title: An incremental copy between databases
summary: Copies the rows that are new or changed from MySQL to PostgreSQL, every five minutes.
reads: MySQL
writes: PostgreSQL
tags: [mysql, postgres, schedule]
rank: 32
connections:
  - {name: shop, kind: mysql, purpose: The database that has the table `customers`.}
  - {name: warehouse, kind: postgres, purpose: The database for the copy.}
details:
  - >-
    In place of Kafka Connect's JDBC source and sink, with no Kafka between them. The cursor commits
    with the rows, so a crash neither skips nor repeats any.
  - A deleted row is not seen. For that, use the blueprint for Debezium.
steps:
  - text: Create the sample table, or change the query to one of yours.
    command: mysql shop < samples/customers.sql
  - text: Copy now. A second run copies only what has changed.
    command: headrace run copy-customers
