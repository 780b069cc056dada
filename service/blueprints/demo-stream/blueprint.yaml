title: A live demo that makes its own rows
summary: Start here, and watch rows arrive. It invents orders and loads them into DuckDB.
reads: Schedule
writes: DuckDB
tags: [duckdb, schedule, sql]
rank: 1
details:
  - >-
    A schedule starts a source, whose rows pass through SQL into a table. DuckDB runs inside
    Headrace, so there is nothing to install: the table is in the file `data/demo.duckdb`.
  - It writes about 40 rows every two seconds, for as long as it is served. Pause or delete it when you are done.
steps:
  - text: Once the flow is saved and served, its page shows the rows as they are committed.
    command: headrace serve
  - text: Query the table at any time.
    command: >-
      headrace query "select item, sum(total) from sales group by all" -c duckdb:data/demo.duckdb
