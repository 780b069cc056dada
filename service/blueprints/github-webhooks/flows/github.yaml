id: github
description: Logs the events that GitHub posts to /hooks/github.

triggers:
  - id: hook
    type: webhook
    signature: {scheme: github, secret: "{{ secret('GITHUB_SECRET') }}"}
    # Headers are not stored, except those that become fields here.
    metadata: {event: header.X-GitHub-Event, delivery: header.X-GitHub-Delivery}

pipeline:
  # Events differ in shape. A field that one lacks is NULL.
  - id: flatten
    type: sql
    query: |
      select delivery, event, action, now() as loaded_at,
        repository->>'full_name' as repository,
        sender->>'login' as sender,
        coalesce(pull_request->>'title', issue->>'title', head_commit->>'message') as title
      from rows
      where event <> 'ping'

  - {id: events, type: duckdb, connection: "duckdb:data/github.duckdb", table: events}
