id: copy-customers
description: Copies changed customers from MySQL to PostgreSQL.

triggers:
  - {id: often, type: schedule, cron: "*/5 * * * *"}

pipeline:
  - id: changed
    type: mysql
    connection: shop
    # Staying a minute behind gives open transactions the time to commit.
    query: select * from customers where updated_at < now() - interval 1 minute
    cursor: updated_at  # each read goes on from the last one; index this column

  # The table is created with the source's types. A changed row replaces its copy.
  - {id: copy, type: postgres, connection: warehouse, table: customers, key: [id]}
