# Set the variables that are named below, then: docker compose -f deploy/compose.yaml up --build
name: tool-gateway
services:
  gateway:
    build: ..
    environment:
      OPENAI_API_KEY: ${OPENAI_API_KEY:?}
      OPENAI_BASE_URL: ${OPENAI_BASE_URL:-https://api.openai.com/v1}
      GATEWAY_KEY: ${GATEWAY_KEY:?}
      GATEWAY_ADMIN_KEY: ${GATEWAY_ADMIN_KEY:?}
      GATEWAY_STORE: postgresql://gateway:${POSTGRES_PASSWORD:?}@postgres/gateway
    volumes: ["./gateway.yaml:/data/gateway.yaml:ro"]
    ports: ["127.0.0.1:8080:8080"]
    stop_grace_period: 40s
    depends_on: {postgres: {condition: service_healthy}}

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: gateway
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?} # it goes into a URL, so use letters and digits
    healthcheck: {test: [CMD, pg_isready, --host, 127.0.0.1], interval: 2s, retries: 30}
    volumes: ["postgres:/var/lib/postgresql/data"]
  prometheus:
    image: prom/prometheus:v3.5.0
    volumes:
      - ./prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - ../config/prometheus/alerts.yaml:/etc/prometheus/alerts.yaml:ro
  grafana:
    image: grafana/grafana:12.1.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?}
    volumes:
      - ../grafana/provisioning:/etc/grafana/provisioning:ro
      - ../grafana/dashboards:/var/lib/grafana/dashboards:ro
    ports: ["127.0.0.1:3000:3000"]
volumes:
  postgres:
