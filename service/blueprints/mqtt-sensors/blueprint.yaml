title: MQTT sensors to PostgreSQL
summary: Stores each reading once, keeps the latest of each machine, and sets impossible ones aside.
reads: MQTT
writes: PostgreSQL
tags: [mqtt, postgres, quality]
rank: 23
connections:
  - {name: plant, kind: mqtt, purpose: The broker to which the sensors publish.}
  - {name: warehouse, kind: postgres, purpose: The database for `readings` and `latest_readings`.}
details:
  - >-
    A message is acknowledged only once it is on disk. From the first subscription on, the broker
    keeps those with QoS 1 or 2 while Headrace is away.
steps:
  - text: Serve the flow, so that it subscribes.
    command: headrace serve
  - text: Publish the sample.
    command: mosquitto_pub -q 1 -t plant/oven-1/temperature -l < samples/readings.jsonl
