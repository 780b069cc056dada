flow: orders
tests:
  - name: rows are tidied, and empty orders are left out
    given:
      text: |
        order_id,item,country,price,quantity
        1,Tea  ,de,4.50,2
        3,Pot,se,30.00,0
    expect:
      rows:
        archive:
          - {order_id: 1, item: Tea, country: DE, price: 4.50, quantity: 2, total: 9.00}
  - name: a price that is no number is a dead letter
    given:
      text: |
        order_id,item,country,price,quantity
        4,Mug,de,free,1
    expect:
      deadLetters:
        - {field: price}
