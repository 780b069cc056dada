"""Records that wrap a row: Kafka Connect's envelope, and Debezium's change events."""
