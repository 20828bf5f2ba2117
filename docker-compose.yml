# The bundled agents on separate services. docs/configuration.md says how to start it.
name: interlock

x-interlock: &interlock
  build: .
  init: true
  environment:
    INTERLOCK_DATABASE_URL: postgresql://interlock:${POSTGRES_PASSWORD:?set it in .env}@postgres/interlock
    INTERLOCK_REDIS_URL: redis://redis:6379/0
    INTERLOCK_SECRET_KEY: ${INTERLOCK_SECRET_KEY:?set it in .env}

x-after-migrate: &after-migrate
  restart: unless-stopped
  # Holds the audit key and the seal, which must not live in the database.
  volumes: ["data:/data"]
  depends_on:
    migrate: {condition: service_completed_successfully}
    redis: {condition: service_healthy}

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: interlock
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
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
    ports: ["127.0.0.1:8000:8000"]

  worker:
    <<: [*interlock, *after-migrate]
    command: [worker]

volumes:
  postgres:
  data:
