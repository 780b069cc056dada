flow: kafka-orders
tests:
  - name: a later record replaces the row
    given:
      records:
        - {order_id: 1001, status: placed, total: 21.00, placed_at: "2027-01-04T09:15:00Z"}
        - {order_id: 1001, status: shipped, total: 21.00, placed_at: "2027-01-04T09:15:00Z"}
    expect:
      rows:
        orders:
          - {order_id: 1001, status: shipped, total: 21.00, placed_at: "2027-01-04T09:15:00Z"}
  - name: a tombstone deletes it
    given:
      messages:
        - {key: "1001", value: {order_id: 1001, total: 21.00}}
        - {key: "1001", value: null}
    expect:
      rows:
        orders: []
  - name: a total is never rounded
    given:
      records: [{order_id: 1003, total: 1.005}]
    expect:
      deadLetters: [{field: total}]
