id: export-accounts
description: Writes each account's last state to a file, every night.

triggers:
  # After downtime, catchUp: last makes up for the latest night that was missed.
  - {id: nightly, type: schedule, cron: "0 3 * * *", timezone: Europe/Berlin, catchUp: last}

tasks:
  - id: export
    type: pipeline
    retry: {type: constant, interval: 30s, maxAttempts: 3}
    stages:
      # A topic is a table. An account's records share a partition, so _offset gives their order.
      - id: topic
        type: kafkaQuery
        connection: events
        query: |
          select account_id, name, balance
          from accounts
          qualify row_number() over (partition by account_id order by _offset desc) = 1
          order by account_id
      # A run that somebody starts has no trigger.date.
      - id: file
        type: csv
        path: "out/accounts-{{ (trigger.date ?? execution.startDate) | date('yyyy-MM-dd', timeZone='Europe/Berlin') }}.csv"
        mode: replace

  - {id: done, type: log, message: "Exported {{ outputs.export.rows }} accounts"}
