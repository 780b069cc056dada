id: stripe
description: Stores the events that Stripe posts to /hooks/stripe.

triggers:
  - id: hook
    type: webhook
    signature: {scheme: stripe, secret: "{{ secret('STRIPE_SECRET') }}"}

columns:
  created: {type: timestamptz, unit: s}  # Stripe counts seconds since 1970
  data: json

pipeline:
  - {id: events, type: postgres, connection: warehouse, table: stripe_events, key: [id]}

  # The stages after a sink get the same records that it got.
  - id: succeeded
    type: sql
    query: |
      select data.object.id as payment_id, data.object.customer as customer,
        data.object.amount_received as minor_units, upper(data.object.currency) as currency,
        created as paid_at
      from rows
      where type = 'payment_intent.succeeded'

  - {id: payments, type: postgres, connection: warehouse, table: stripe_payments, key: [payment_id]}
