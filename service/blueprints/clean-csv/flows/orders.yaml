id: orders
description: Tidies the files in incoming/ into one CSV file.

# Records from every trigger pass through the same stages.
triggers:
  - {id: drop, type: file, path: "incoming/*.csv"}
  # - {id: hook, type: webhook, key: "{{ secret('ORDERS_KEY') }}"}
  # - {id: topic, type: kafka, connection: events, topic: orders}

pipeline:
  # One SELECT on the table `rows`. A column with a field's name replaces that field.
  - id: tidy
    type: sql
    query: |
      select *, trim(item) as item, upper(country) as country, price * quantity as total
      from rows
      where quantity > 0

  # Each sink gets every row, exactly once.
  # - {id: shop, type: mysql, connection: shop, table: orders, key: [order_id]}
  - {id: archive, type: csv, path: out/orders.csv}
