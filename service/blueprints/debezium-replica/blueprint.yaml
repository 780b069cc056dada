title: Debezium into a replica
summary: Applies a database's change events to a copy in PostgreSQL, with its updates and deletes.
reads: Kafka
writes: PostgreSQL
tags: [cdc, kafka, postgres]
rank: 13
connections:
  - {name: events, kind: kafka, purpose: "The cluster to which Debezium writes, with the prefix `inventory`."}
  - {name: warehouse, kind: postgres, purpose: The database for the copies.}
details:
  - >-
    Each table of the source gets one here, with its key and types. The events may be JSON with
    schemas, or Avro if the connection has a schema registry. No flattening transform is needed.
  - >-
    With its defaults, Debezium changes some values before they reach Kafka. The sample connector
    has the settings that prevent this.
steps:
  - text: Put your database into `samples/debezium-connector.json`, and register it with Kafka Connect.
    command: curl --json @samples/debezium-connector.json http://127.0.0.1:8083/connectors
  - text: Serve the flow. It loads the snapshot, and then follows the changes.
    command: headrace serve
