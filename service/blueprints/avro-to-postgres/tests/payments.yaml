flow: payments
tests:
  - name: a payment gets the time of its record
    given:
      messages:
        - value: {payment_id: 1, amount: 19.90, currency: EUR}
          time: "2027-01-04T09:15:00Z"
    expect:
      rows:
        payments:
          - {payment_id: 1, amount: 19.90, currency: EUR, sent_at: "2027-01-04T09:15:00Z"}
