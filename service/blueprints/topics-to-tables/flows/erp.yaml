id: erp
description: Mirrors every erp.* topic in a table.

# A regular expression for the whole name. New topics are noticed within seconds.
triggers:
  - {id: topics, type: kafka, connection: events, pattern: 'erp\..*'}

pipeline:
  - id: tables
    type: mysql
    connection: shop
    table: "{{ topic }}"  # erp.customers becomes erp_customers
    keyFrom: kafka  # the fields of a record's key are its table's primary key
    deletes: true  # a tombstone deletes the row of its key
