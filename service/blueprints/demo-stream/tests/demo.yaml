flow: demo
tests:
  - name: an order gets its total, and an empty one is left out
    given:
      source:
        - {order_id: a1, item: Tea, price: 4.50, quantity: 2}
        - {order_id: a2, item: Pot, price: 30.00, quantity: 0}
    expect:
      rows:
        sales:
          - {order_id: a1, item: Tea, price: 4.50, quantity: 2, total: 9.00}
