flow: partner-prices
tests:
  - name: what the new list lacks is deleted
    given:
      tables:
        prices: [{sku: "00731", name: Tea, price: 4.00}, {sku: "00999", name: Sieve, price: 2.00}]
      records:
        - {Article No: "00731", Description: Tea, Net Price: 4.50}
        - {Article No: "00732", Description: Cup, Net Price: 12.00}
    expect:
      rows:
        prices:
          - {sku: "00731", name: Tea, price: 4.50}
          - {sku: "00732", name: Cup, price: 12.00}
