title: A weekly report by mail
summary: Queries the last week's sales each Monday, and mails them with a CSV file attached.
reads: PostgreSQL
writes: Mail
tags: [notify, postgres, schedule, tasks]
rank: 40
connections:
  - {name: warehouse, kind: postgres, purpose: The database that has the table `sales`.}
secrets:
  - {name: SMTP_HOST, purpose: The mail server's name.}
  - {name: SMTP_PORT, purpose: "Its port for STARTTLS, usually 587."}
  - {name: SMTP_USER, purpose: The login.}
  - {name: SMTP_PASSWORD, purpose: Its password.}
details:
  - >-
    The week runs from one instant of the schedule to the next, so a late run or a backfill reports on
    the right one. A week without sales sends no mail.
steps:
  - text: Create the sample table, or change the query to one of yours.
    command: psql warehouse -f samples/sales.sql
  - text: Put your own addresses into the flow, and send one now.
    command: headrace run weekly-report
