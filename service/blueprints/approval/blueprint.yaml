title: A refund that waits for approval
summary: Books small refunds at once, and pauses large ones until a person says yes or no.
reads: Form
writes: DuckDB
tags: [duckdb, tasks]
rank: 5
details:
  - >-
    A paused run is stored, so it outlasts a restart. Whoever resumes it fills in a form, and the
    tasks after it see the answers. If nobody does within three days, the run is cancelled.
steps:
  - text: Start a run. It pauses, since the amount is over 100.
    command: headrace run refund --input order=A-1001 --input amount=250
  - text: Approve it on the run's page, or in another terminal.
    command: headrace executions resume refund --input approved=true
