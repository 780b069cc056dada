id: kafka-orders
description: Keeps the table orders up to date with a topic.

# A connection is a name from headrace.yaml. A new flow starts at the topic's oldest record.
triggers:
  - {id: topic, type: kafka, connection: events, topic: shop-orders}

# Declare the types that matter. The others are inferred, and only ever widen.
columns:
  total: "decimal(12,2)"
  placed_at: timestamptz

pipeline:
  - id: orders
    type: mysql
    connection: shop
    table: orders
    key: [order_id]  # a later record replaces the row; without a key, each is appended
    deletes: true  # a tombstone deletes the row of its key
