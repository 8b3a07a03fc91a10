name: deadpan

x-kafka: &kafka apache/kafka:4.4.0
x-service: &service
  restart: unless-stopped

services:
  kafka:
    <<: *service
    image: *kafka
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_LISTENERS: HOST://:9092,INSIDE://:19092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,INSIDE://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,INSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
    healthcheck:
      test: ["CMD", "/opt/kafka/bin/kafka-topics.sh", "--bootstrap-server", "kafka:19092", "--list"]
      interval: 15s
      start_period: 60s

  topics:
    image: *kafka
    depends_on: { kafka: { condition: service_healthy } }
    entrypoint: ["sh", "-ec"]
    command:
      - for topic in posts verdicts dead-letters; do
        /opt/kafka/bin/kafka-topics.sh --bootstrap-server kafka:19092 --create --if-not-exists --partitions 12 --topic $$topic;
        done

  redis:
    <<: *service
    image: redis:8.2.1-alpine
    command: ["--maxmemory", "1gb", "--maxmemory-policy", "allkeys-lru", "--save", ""]
    healthcheck:
      test: ["CMD", "redis-cli", "ping"]
      interval: 5s

  export:
    build: { context: .., dockerfile: docker/worker.Dockerfile, args: { EXTRAS: "[all]" } }
    command: ["export", "default", "--out=/models", "--device=cpu"]
    environment: { DEADPAN_INSTANCES: "${DEADPAN_INSTANCES:-}" }
    volumes: ["models:/models", "downloads:/home/deadpan/.cache"]
    healthcheck: { disable: true }

  triton:
    <<: *service
    build: { context: .., dockerfile: docker/triton.Dockerfile, args: { PYTHON_TORCH: "${PYTHON_TORCH:-true}" } }
    depends_on: { export: { condition: service_completed_successfully } }
    ports: ["127.0.0.1:8001:8001"]
    volumes: ["models:/models:ro"]
    shm_size: 1gb

  worker:
    <<: *service
    build: { context: .., dockerfile: docker/worker.Dockerfile }
    depends_on:
      topics: { condition: service_completed_successfully }
      redis: { condition: service_healthy }
      triton: { condition: service_healthy }
    environment:
      DEADPAN_BROKERS: kafka:19092
      DEADPAN_TRITON: triton:8001
      DEADPAN_REDIS: redis://redis:6379/0
    deploy: { replicas: 2 }
    stop_grace_period: 35s
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]

  api:
    <<: *service
    build: { context: .., dockerfile: docker/worker.Dockerfile }
    # No token, because the port is published on loopback only.
    command: ["serve", "--host=0.0.0.0", "--port=8080", "--allow-unauthenticated"]
    depends_on:
      redis: { condition: service_healthy }
      triton: { condition: service_healthy }
    environment:
      DEADPAN_TRITON: triton:8001
      DEADPAN_REDIS: redis://redis:6379/0
    ports: ["127.0.0.1:8080:8080"]
    healthcheck:
      test: ["CMD", "python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8080/healthz', timeout=5)"]
      interval: 10s
      start_period: 60s
    stop_grace_period: 35s
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]

  prometheus:
    <<: *service
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./prometheus:/etc/prometheus:ro"]
    healthcheck:
      test: ["CMD", "wget", "-qO-", "http://127.0.0.1:9090/-/ready"]
      interval: 10s

  grafana:
    <<: *service
    image: grafana/grafana:12.1.1
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
      - ./grafana/dashboards:/var/lib/grafana/dashboards:ro
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /var/lib/grafana/dashboards/deadpan.json
    healthcheck:
      test: ["CMD", "wget", "-qO-", "http://127.0.0.1:3000/api/health"]
      interval: 10s

volumes: { kafka: {}, models: {}, downloads: {} }
