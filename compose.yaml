# Runs examples/orders. Ports are published on loopback only, as the default secrets are no secret.
name: headrace

services:
  headrace:
    build: .
    environment:
      ORDERS_KEY: ${ORDERS_KEY:-example-key}
      SHOP_PASSWORD: ${SHOP_PASSWORD:-example-password}
    ports: ["127.0.0.1:8080:8080"]
    volumes:
      - ./examples/orders/headrace.yaml:/project/headrace.yaml:ro
      - ./examples/orders/flows:/project/flows:ro
      - ./examples/orders/incoming:/project/incoming:ro
      - state:/project/.headrace
      - out:/project/out
    stop_grace_period: 30s # longer than drainTimeout
    restart: unless-stopped
    depends_on:
      mysql: {condition: service_healthy}
      topic: {condition: service_completed_successfully}

  kafka:
    image: apache/kafka:4.1.1
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:9092", --list]
      interval: 10s
      retries: 12

  topic:
    image: apache/kafka:4.1.1
    command: >-
      /opt/kafka/bin/kafka-topics.sh --bootstrap-server kafka:9092
      --create --if-not-exists --topic orders --partitions 3
    depends_on:
      kafka: {condition: service_healthy}

  mysql:
    image: mysql:8.4
    command: --local-infile=1 # lets the sink use LOAD DATA
    environment:
      MYSQL_DATABASE: shop
      MYSQL_USER: shop
      MYSQL_PASSWORD: ${SHOP_PASSWORD:-example-password}
      MYSQL_RANDOM_ROOT_PASSWORD: "yes"
    volumes: ["mysql:/var/lib/mysql"]
    healthcheck:
      # By TCP, since the server that first sets up the data listens only on its socket.
      test: [CMD, mysqladmin, ping, --host=127.0.0.1]
      interval: 5s
      retries: 30

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./examples/monitoring:/etc/prometheus:ro"]

volumes:
  state:
  out:
  kafka:
  mysql:
