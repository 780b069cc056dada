title: GitHub events into DuckDB
summary: Keeps a log of pushes, issues and pull requests that you can query. It needs only a secret.
reads: Webhook
writes: DuckDB
tags: [duckdb, webhook]
rank: 21
secrets:
  - {name: GITHUB_SECRET, purpose: The secret that you give the webhook on GitHub.}
details:
  - >-
    GitHub names the kind of event in a header, which becomes a field here. A delivery that is sent
    again is stored once. The table is in the file `data/github.duckdb`.
steps:
  - text: Serve the flow, and have GitHub send `application/json` to `/hooks/github`.
    command: headrace serve
  - text: Or sign and send the sample yourself, with the secret in that variable.
    command: |-
      signature=$(openssl dgst -sha256 -hmac "$GITHUB_SECRET" -r samples/github-issue.json | cut -c1-64)
      curl -H "X-Hub-Signature-256: sha256=$signature" -H "X-GitHub-Event: issues" --data-binary @samples/github-issue.json http://127.0.0.1:8080/hooks/github
