id: payments
description: Loads Avro payments into PostgreSQL.

# Give the connection a schemaRegistry. Each record names its own schema there.
triggers:
  - id: topic
    type: kafka
    connection: events
    topic: payments
    metadata: {sent_at: time}  # the record's timestamp, as one more field

pipeline:
  # The table is created with the schema's types.
  - id: payments
    type: postgres
    connection: warehouse
    table: payments
    key: [payment_id]
