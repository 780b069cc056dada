flow: stripe
tests:
  - name: every event is kept, and only a success is a payment
    given:
      records:
        - id: evt_1
          type: payment_intent.succeeded
          created: 1799054100
          data: {object: {id: pi_1, amount_received: 2100, currency: eur}}
        - id: evt_2
          type: customer.created
          created: 1799054160
          data: {object: {id: cus_1}}
    expect:
      ignore: [created, data]
      rows:
        events: [{id: evt_1, type: payment_intent.succeeded}, {id: evt_2, type: customer.created}]
        payments:
          - {payment_id: pi_1, minor_units: 2100, currency: EUR, paid_at: "2027-01-04T09:15:00Z"}
