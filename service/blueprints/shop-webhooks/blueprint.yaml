title: Shopify orders into orders and lines
summary: Checks each webhook's signature, and writes the order and its lines in one transaction.
reads: Webhook
writes: MySQL
tags: [mysql, webhook]
rank: 20
connections:
  - {name: shop, kind: mysql, purpose: The database for `shopify_orders` and `shopify_order_lines`.}
secrets:
  - {name: SHOPIFY_SECRET, purpose: The secret with which Shopify signs its webhooks.}
details:
  - >-
    A request is on disk before it is answered, so orders keep arriving while the database is down.
    A repeated delivery is stored once, and a late one does not undo a newer state. Of two
    states with the same `updated_at`, the first to arrive is kept.
steps:
  - text: Serve the flow, and have Shopify send `orders/create` and `orders/updated` to `/hooks/shopify`.
    command: headrace serve
  - text: Or sign and send the sample yourself, with the secret in that variable.
    command: |-
      signature=$(openssl dgst -sha256 -hmac "$SHOPIFY_SECRET" -binary samples/shopify-order.json | base64)
      curl -H "X-Shopify-Hmac-Sha256: $signature" --data-binary @samples/shopify-order.json http://127.0.0.1:8080/hooks/shopify
