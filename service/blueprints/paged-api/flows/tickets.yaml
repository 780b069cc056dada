id: tickets
description: Replaces the table tickets with what the API has.

triggers:
  - {id: hourly, type: schedule, cron: "@hourly"}

columns:
  opened_at: timestamptz
  team: {from: assignee.team}  # copies a value out of nested JSON

pipeline:
  - id: api
    type: http
    url: "{{ secret('HELPDESK_URL') }}/tickets?limit=100"
    headers: {Authorization: "Bearer {{ secret('HELPDESK_TOKEN') }}"}
    records: data  # where the array is in each answer
    # The next page is ?after=<meta.next>. The other types are link, nextUrl, page and offset.
    paging: {type: cursor, path: meta.next, param: after}

  # An empty answer is refused, and does not empty the table.
  - {id: tickets, type: postgres, connection: warehouse, table: tickets, mode: replace, key: [id]}
