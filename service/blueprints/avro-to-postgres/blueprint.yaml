title: Avro to PostgreSQL
summary: Reads a topic by its schemas in the registry, into a typed table that follows their changes.
reads: Kafka
writes: PostgreSQL
tags: [kafka, postgres]
rank: 11
connections:
  - {name: events, kind: kafka, purpose: "The cluster that has the topic `payments`, with a `schemaRegistry`."}
  - {name: warehouse, kind: postgres, purpose: The database for the table `payments`.}
details:
  - >-
    Each record is read by the schema that it was written with. Decimals and timestamps get columns
    of their own types, and a field that a newer schema adds becomes a column.
  - Protobuf and JSON Schema work the same way. A record that names no schema is read as JSON.
steps:
  - text: The topic's records might follow `samples/payment.avsc`. Load what is waiting.
    command: headrace run payments
