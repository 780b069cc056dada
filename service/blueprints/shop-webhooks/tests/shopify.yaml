flow: shopify
tests:
  - name: a late delivery does not undo a newer one
    given:
      records:
        - id: 1001
          financial_status: paid
          total_price: "21.00"
          updated_at: "2027-01-04T10:15:00+01:00"
          shipping_address: {country_code: FI}
          line_items: [{sku: TEA-1, quantity: 2}, {sku: CUP-1, quantity: 1}]
        - id: 1001
          financial_status: pending
          total_price: "9.00"
          updated_at: "2027-01-04T10:00:00+01:00"
          line_items: [{sku: TEA-1, quantity: 2}]
    expect:
      ignore: [updated_at]
      rows:
        orders: [{order_id: 1001, financial_status: paid, total_price: 21.00, country: FI}]
        orders/shopify_order_lines:
          - {order_id: 1001, _position: 1, sku: TEA-1, quantity: 2}
          - {order_id: 1001, _position: 2, sku: CUP-1, quantity: 1}
