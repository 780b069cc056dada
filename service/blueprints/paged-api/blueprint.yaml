title: A paged HTTP API to a table
summary: Fetches every page of a JSON API each hour, and replaces a table with the result.
reads: HTTP
writes: PostgreSQL
tags: [http, postgres, schedule]
rank: 33
connections:
  - {name: warehouse, kind: postgres, purpose: The database for the table `tickets`.}
secrets:
  - {name: HELPDESK_URL, purpose: "Where the API is, such as `https://helpdesk.example.com/api`."}
  - {name: HELPDESK_TOKEN, purpose: Its bearer token.}
details:
  - >-
    All the pages commit together, so a failure halfway leaves the table as it was. A request that
    gets 429 or 5xx is tried again, and `Retry-After` is obeyed.
steps:
  - text: >-
      The flow expects pages like `samples/tickets-page.json`. Fit its `url`, `records` and `paging`
      to your API, and fetch now.
    command: headrace run tickets
