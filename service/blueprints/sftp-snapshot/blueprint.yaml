title: A partner's spreadsheet as a snapshot
summary: Makes a table equal to each price list that lands on SFTP, in one transaction.
reads: SFTP
writes: MySQL
tags: [files, mysql, sftp]
rank: 30
connections:
  - {name: partner, kind: sftp, purpose: "The server whose folder `prices/` gets the files, with its `hostKey`."}
  - {name: shop, kind: mysql, purpose: The database for the table `partner_prices`.}
details:
  - >-
    Readers see the old list or the new one, never half of each. A list that is empty or has a bad
    row is refused, and the table keeps its rows.
steps:
  - text: Upload `samples/prices.xlsx` to the folder `prices/` on the server, and load it.
    command: headrace run partner-prices
