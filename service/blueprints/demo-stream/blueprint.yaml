title: A live demo that makes its own rows
summary: Invents orders every two seconds and loads them into DuckDB. Start here to watch rows arrive.
reads: Schedule
writes: DuckDB
tags: [duckdb, schedule, sql]
rank: 1
details:
  - >-
    A schedule starts a source, whose rows pass through SQL into a table. DuckDB runs inside
    Headrace, so there is nothing to install: the table is in the file `data/demo.duckdb`.
  - It writes 25 rows a second for as long as it is served. Pause or delete it when you are done.
steps:
  - text: Once the flow is saved and served, its page shows the rows as they are committed.
    command: headrace serve
  - text: Query the table at any time.
    command: >-
      headrace query "select item, sum(total) from sales group by all" -c duckdb:data/demo.duckdb
