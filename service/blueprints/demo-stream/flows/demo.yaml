id: demo
description: Invents orders, and loads them into DuckDB.

# The trigger says when. The first of the six fields is the second.
triggers:
  - {id: tick, type: schedule, cron: "*/2 * * * * *", withSeconds: true}

pipeline:
  # A source is read once for each tick. Try another number in range().
  - id: invent
    type: duckdb
    connection: "duckdb:data/demo.duckdb"
    query: |
      select
        uuid() as order_id,
        now() as placed_at,
        ['Tea', 'Cup', 'Pot'][1 + n % 3] as item,
        [4.50, 12.00, 30.00][1 + n % 3] as price,
        floor(random() * 5)::int as quantity
      from range(50) as numbers(n)

  # A transform is one SELECT on the table `rows`.
  - id: add_total
    type: sql
    query: select *, price * quantity as total from rows where quantity > 0

  # A sink creates its table, and writes each row exactly once, also through a crash.
  - id: sales
    type: duckdb
    connection: "duckdb:data/demo.duckdb"
    table: sales
