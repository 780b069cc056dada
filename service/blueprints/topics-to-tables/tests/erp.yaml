flow: erp
tests:
  - name: each topic has its own table and key
    given:
      messages:
        - {topic: erp.customers, key: {id: 1}, value: {name: North Mill}}
        - {topic: erp.items, key: {sku: K1}, value: {price: 4.50}}
    expect:
      rows:
        tables/erp_customers: [{id: 1, name: North Mill}]
        tables/erp_items: [{sku: K1, price: 4.50}]
