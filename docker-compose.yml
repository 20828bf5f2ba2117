# docs/deployment.md says how to start this, and what belongs in .env.
name: interlock

x-interlock: &interlock
  build:
    context: .
    additional_contexts:
      project: ${INTERLOCK_PROJECT:-./agents}
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  # The whole file, since the names of INTERLOCK_NOTIFY_* and of models' keys are the user's own.
  env_file: .env
  environment:
    INTERLOCK_DATABASE_URL: postgresql://interlock:${POSTGRES_PASSWORD:?set it in .env}@postgres/interlock
    INTERLOCK_REDIS_URL: redis://redis:6379/0
    INTERLOCK_SECRET_KEY: ${INTERLOCK_SECRET_KEY:?set it in .env}
    INTERLOCK_AUDIT_DIR: /data/audit
    INTERLOCK_LOG_FORMAT: ${INTERLOCK_LOG_FORMAT:-json}
    # Agents would inherit it from .env.
    POSTGRES_PASSWORD: ""

x-after-migrate: &after-migrate
  restart: unless-stopped
  depends_on:
    migrate: {condition: service_completed_successfully}
    redis: {condition: service_healthy}

x-checked: &checked
  interval: 15s
  timeout: 10s
  start_period: 2m

services:
  postgres:
    image: ${INTERLOCK_POSTGRES_IMAGE:-postgres:17}
    # Enough for five workers and five webs.
    command: [postgres, -c, max_connections=300]
    restart: unless-stopped
    environment:
      POSTGRES_USER: interlock
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    shm_size: 256mb
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, interlock]
      interval: 2s
      retries: 30

  redis:
    image: valkey/valkey:8
    restart: unless-stopped
    command: [valkey-server, --save, ""]
    healthcheck:
      test: [CMD, valkey-cli, ping]
      interval: 2s
      retries: 30

  migrate:
    <<: *interlock
    command: [migrate, --first-admin]
    depends_on:
      postgres: {condition: service_healthy}

  web:
    <<: [*interlock, *after-migrate]
    command: [web, --host, 0.0.0.0]
    ports: ["127.0.0.1:${INTERLOCK_PORTS:-8000}:8000"]
    volumes: ["data:/data"]
    healthcheck:
      <<: *checked
      test: [CMD, interlock, health, web]

  worker:
    <<: [*interlock, *after-migrate]
    command: [worker, --config, /project]
    # Longer than INTERLOCK_DRAIN_SECONDS and the 2 s that follow it.
    stop_grace_period: 15s
    volumes:
      - data:/data
      - type: bind
        source: ${INTERLOCK_PROJECT:-./agents}
        target: /project
        read_only: true
    healthcheck:
      <<: *checked
      test: [CMD, interlock, health, worker]

volumes:
  postgres:
  # Holds the audit key and the seal, which must not live in the database.
  data:
