id: signups
description: Checks sign-ups, and sends the large ones to sales.

triggers:
  - {id: drop, type: file, path: "signups/*.csv"}

# A value that does not fit its declared type is a dead letter. Nothing is rounded or guessed.
columns:
  seats: integer
  signed_up: date

pipeline:
  # So is a row that breaks a rule.
  - id: check
    type: validate
    required: [company, email]
    rules:
      - {check: "email like '%_@_%'", message: not an email address}
      - {check: seats > 0, message: no seats}

  # A look-up is a file or a table. It is read again when it changes.
  - id: add_region
    type: sql
    query: |
      select rows.*, coalesce(regions.region, 'Other') as region
      from rows left join regions using (country)
    lookups:
      regions: lookups/regions.csv

  # A row goes to every branch whose condition it meets.
  - id: by_size
    type: route
    branches:
      - when: seats >= 50
        pipeline:
          - {id: sales, type: csv, path: out/signups-sales.csv}
      - otherwise: true
        pipeline:
          - {id: self_service, type: csv, path: out/signups-self-service.csv}
