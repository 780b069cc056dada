id: refund
description: Books a refund. A large one needs approval.

inputs:
  - {id: order, type: STRING, defaults: A-1001, description: The order's number.}
  - {id: amount, type: FLOAT, min: 0.01, defaults: 250}
  - {id: reason, type: SELECT, values: [damaged, late, unwanted], defaults: damaged}

tasks:
  - id: large
    type: if
    condition: "{{ inputs.amount > 100 }}"
    then:
      # The run waits here until somebody fills in this form.
      - id: review
        type: pause
        pauseDuration: P3D
        behavior: CANCEL
        onResume:
          - {id: approved, type: BOOL, defaults: false}
      - id: declined
        type: exit
        state: CANCELLED
        runIf: "{{ not outputs.review.onResume.approved }}"

  # In SQL, each {{ }} stays a value, whatever it holds.
  - id: book
    type: duckdbQueries
    connection: "duckdb:data/refunds.duckdb"
    sql: |
      create table if not exists refunds
        (run text primary key, order_id text, amount decimal(12,2), reason text);
      insert or ignore into refunds
      values ({{ execution.id }}, {{ inputs.order }}, {{ inputs.amount }}, {{ inputs.reason }});
    # The run's id is the key, so another attempt cannot book it twice.
    retry: {type: constant, interval: 5s, maxAttempts: 3}

  - {id: done, type: log, message: "Refunded {{ inputs.amount }} for {{ inputs.order }}"}
