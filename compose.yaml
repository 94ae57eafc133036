# docker compose up. See docs/deployment.md.
name: probewall

x-probewall: &probewall
  image: probewall:cpu
  pull_policy: never
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-long-running: &long-running
  restart: unless-stopped
  logging:
    driver: local # Unlike the default driver, it rotates logs.

x-depends-on-secrets: &depends-on-secrets
  secrets:
    condition: service_completed_successfully

services:
  api:
    <<: [*probewall, *long-running]
    build:
      context: .
      dockerfile: docker/Dockerfile
    command: [probewall, serve, --host, 0.0.0.0, --port, "8000"]
    env_file:
      - path: probewall.env
        required: false
    environment:
      PROBEWALL_DATA_DIR: /data
      PROBEWALL_SECRETS_DIR: /secrets/api
    ports: ["127.0.0.1:${API_PORT:-8000}:8000"]
    networks: [default, stores]
    volumes: ["data:/data", "api-secrets:/secrets/api:ro"]
    stop_grace_period: 35s
    depends_on:
      redis:
        condition: service_healthy
      postgres:
        condition: service_healthy

  secrets:
    image: redis:7.4-alpine
    command: [sh, /secrets.sh, /secrets]
    environment:
      REDIS_ADDRESS: redis:6379
      POSTGRES_ADDRESS: postgres:5432
    network_mode: none
    volumes:
      - ./docker/secrets.sh:/secrets.sh:ro
      - api-secrets:/secrets/api
      - redis-secrets:/secrets/redis
      - postgres-secrets:/secrets/postgres
      - prometheus-secrets:/secrets/prometheus
      - grafana-secrets:/secrets/grafana

  redis:
    <<: *long-running
    image: redis:7.4-alpine
    command:
      - redis-server
      - /secrets/redis/redis.conf
      - --dir
      - /data
      - --maxmemory
      - ${REDIS_MEMORY:-1gb}
      - --maxmemory-policy
      - volatile-lru
      # Accept writes when a snapshot fails on a full disk. PostgreSQL persists the bans.
      - --stop-writes-on-bgsave-error
      - "no"
    networks: [stores]
    volumes: ["redis:/data", "redis-secrets:/secrets/redis:ro"]
    healthcheck:
      test:
        - CMD-SHELL
        - REDISCLI_AUTH=$$(cat /secrets/redis/password) redis-cli -p 6379 ping | grep -q PONG
      interval: 2s
      retries: 60
    depends_on: *depends-on-secrets

  postgres:
    <<: *long-running
    image: postgres:17-alpine
    environment:
      POSTGRES_USER: probewall
      POSTGRES_PASSWORD_FILE: /secrets/postgres/password
    networks: [stores]
    volumes: ["postgres:/var/lib/postgresql/data", "postgres-secrets:/secrets/postgres:ro"]
    healthcheck:
      test: [CMD-SHELL, pg_isready -h 127.0.0.1 -p 5432 -U probewall]
      interval: 2s
      retries: 60
    depends_on: *depends-on-secrets

  attack:
    <<: *probewall
    profiles: [attack]
    entrypoint: [probewall-attack, run, "http://api:8000", --keys, /dev/stdin, --out, /data/attack]
    command: [--method, antithetic, --max-queries, "2000"]
    volumes: ["attack:/data"]
    depends_on:
      api:
        condition: service_healthy

  prometheus:
    <<: *long-running
    profiles: [monitoring]
    image: prom/prometheus:v3.5.0
    volumes:
      - ./docker/prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - ./deploy/prometheus/alerts.yaml:/etc/prometheus/alerts.yaml:ro
      - prometheus:/prometheus
      - prometheus-secrets:/secrets/prometheus:ro
    depends_on: *depends-on-secrets

  grafana:
    <<: *long-running
    profiles: [monitoring]
    image: grafana/grafana:12.1.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD__FILE: /secrets/grafana/password
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
    ports: ["127.0.0.1:${GRAFANA_PORT:-3000}:3000"]
    volumes:
      - ./docker/grafana/datasources:/etc/grafana/provisioning/datasources:ro
      - ./docker/grafana/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ./deploy/grafana:/dashboards:ro
      - grafana:/var/lib/grafana
      - grafana-secrets:/secrets/grafana:ro
    depends_on: *depends-on-secrets

networks:
  stores:
    internal: true

volumes:
  data:
  redis:
  postgres:
  attack:
  prometheus:
  grafana:
  api-secrets:
  redis-secrets:
  postgres-secrets:
  prometheus-secrets:
  grafana-secrets:
