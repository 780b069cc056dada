title: Stripe events to PostgreSQL
summary: Keeps every signed event as it came, and a table of the payments that succeeded.
reads: Webhook
writes: PostgreSQL
tags: [postgres, webhook]
rank: 22
connections:
  - {name: warehouse, kind: postgres, purpose: The database for `stripe_events` and `stripe_payments`.}
secrets:
  - {name: STRIPE_SECRET, purpose: "The endpoint's signing secret, which starts with `whsec_`."}
details:
  - >-
    A request whose signed time is more than five minutes off is refused. An event that Stripe
    sends again is known by its `id`, and stored once.
steps:
  - text: Serve the flow, and give Stripe the endpoint `/hooks/stripe`.
    command: headrace serve
  - text: For a trial, Stripe's own command forwards test events, and prints the secret for them.
    command: stripe listen --forward-to 127.0.0.1:8080/hooks/stripe
