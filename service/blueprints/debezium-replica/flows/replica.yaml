id: replica
description: Keeps a copy of the tables that Debezium captures.

# Debezium names its topics <prefix>.<schema>.<table>.
triggers:
  - id: changes
    type: kafka
    connection: events
    pattern: 'inventory\.public\..*'
    envelope: debezium  # add history: true for a row for each event instead

pipeline:
  # With change events, a table sink takes the source's key, patches rows and deletes them.
  - id: copies
    type: postgres
    connection: warehouse
    table: "{{ topic | split('[.]') | last }}"
