flow: refund
tests:
  - name: a large refund is booked once it is approved
    given:
      inputs: {order: A-1001, amount: 250}
      tasks:
        review: {resume: {approved: true}}
        book: {}
    expect:
      state: SUCCESS
      logs: [Refunded 250 for A-1001]
  - name: a declined one is not
    given:
      tasks:
        review: {resume: {approved: false}}
    expect:
      state: CANCELLED
  - name: a small one does not wait
    given:
      inputs: {amount: 100}
      tasks:
        book: {}
    expect:
      state: SUCCESS
      tasks: {book: SUCCESS}
