# docker compose up --build --scale worker=3, then open http://localhost:3000
name: stream-nb

x-stream-nb: &stream-nb
  build: .
  environment:
    STREAM_NB_KAFKA__BOOTSTRAP_SERVERS: kafka:19092
    STREAM_NB_HTTP__TOKEN: ${STREAM_NB_HTTP__TOKEN:-} # without one, /model and /predict are off
  volumes:
    - ./deploy/config.toml:/home/stream-nb/config.toml:ro
  restart: unless-stopped

services:
  kafka:
    image: apache/kafka:4.2.2 # 4.3 and 4.4.0 can leave a transaction open for good
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: INSIDE://:19092,HOST://:9092,CONTROLLER://:19093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:19093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_NUM_PARTITIONS: 6
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
    ports:
      - 127.0.0.1:9092:9092
    volumes:
      - kafka:/var/lib/kafka/data
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-cluster.sh, cluster-id, --bootstrap-server, kafka:19092]
      interval: 10s
      timeout: 20s
      start_period: 60s
    restart: unless-stopped

  worker:
    <<: *stream-nb
    ports:
      - 127.0.0.1::8000 # any free port, so that it scales: docker compose port worker 8000
    depends_on:
      kafka: {condition: service_healthy}
    stop_grace_period: 30s

  # Sends River's ImageSegments data over and over. Leave it out with --scale producer=0.
  producer:
    <<: *stream-nb
    entrypoint: [sh, -c]
    command:
      - python -m consumers.demo.sample > sample.jsonl && exec stream-nb produce sample.jsonl --rate 200
    init: true
    healthcheck:
      disable: true
    depends_on:
      worker: {condition: service_healthy}

  prometheus:
    image: prom/prometheus:v3.16.0
    ports:
      - 127.0.0.1:9090:9090
    volumes:
      - ./deploy/prometheus:/etc/prometheus:ro
      - prometheus:/prometheus
    healthcheck:
      test: [CMD, promtool, check, ready]
      interval: 10s
    restart: unless-stopped

  grafana:
    image: grafana/grafana:13.3.1
    environment: # anyone on this machine may look, and there is no account to sign in to
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/stream-nb.json
    ports:
      - 127.0.0.1:3000:3000
    volumes:
      - ./deploy/grafana/provisioning:/etc/grafana/provisioning:ro
      - ./deploy/grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    healthcheck:
      test: [CMD, wget, -q, --spider, "http://127.0.0.1:3000/api/health"]
      interval: 10s
      start_period: 30s
    depends_on:
      prometheus: {condition: service_healthy}
    restart: unless-stopped

volumes:
  kafka:
  prometheus:
  grafana:
