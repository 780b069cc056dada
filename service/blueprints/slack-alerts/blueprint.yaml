title: Alerts to Slack
summary: Tells a channel when any flow fails, has dead letters, is held up by an outage or recovers.
reads: Alert
writes: Slack
tags: [notify, tasks]
rank: 41
secrets:
  - {name: SLACK_WEBHOOK, purpose: The URL of an incoming webhook for the channel.}
details:
  - >-
    One flow watches all the others in the project. Dead letters are told at most once a minute for
    each flow, and an outage once. A dead letter's reason may quote the record.
steps:
  - text: Send a trial message.
    command: headrace run alerts
  - text: Serve the project, so that the triggers watch.
    command: headrace serve
