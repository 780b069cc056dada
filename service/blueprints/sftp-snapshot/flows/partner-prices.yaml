id: partner-prices
description: Replaces partner_prices with each new spreadsheet.

triggers:
  - id: upload
    type: file
    connection: partner
    path: "prices/*.xlsx"
    interval: 1m
    moveTo: prices/loaded  # on the same server, once the rows are committed

# From the partner's headings to your columns.
columns:
  sku: {from: Article No, type: "varchar(40)"}
  name: {from: Description}
  price: {from: Net Price, type: "decimal(10,2)"}

pipeline:
  - id: prices
    type: mysql
    connection: shop
    table: partner_prices
    mode: replace  # rows that the file lacks are deleted
    key: [sku]  # the others are updated in place
