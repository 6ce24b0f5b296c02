# Settings come from a file named .env beside this one. See docs/deployment.md.
services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: gpuboard
      POSTGRES_DB: gpuboard
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD in .env}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, because the image's first start runs a temporary server on the socket alone.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=gpuboard, --dbname=gpuboard]
      interval: 5s
      retries: 12

  gpuboard:
    build:
      context: .
      target: server
    command: [gpuboard, serve]
    user: gpuboard
    restart: unless-stopped
    depends_on:
      postgres:
        condition: service_healthy
    environment:
      # The password stays out of the URL, where some characters would need escaping.
      GPUBOARD_DATABASE_URL: postgresql://gpuboard@postgres/gpuboard
      PGPASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD in .env}
      GPUBOARD_URL: ${GPUBOARD_URL:-http://localhost:8000}
      GPUBOARD_PUBLIC: ${GPUBOARD_PUBLIC:-false}
      GPUBOARD_NOTIFY: ${GPUBOARD_NOTIFY:-}
      GPUBOARD_WORKERS: ${GPUBOARD_WORKERS:-1}
      GPUBOARD_TRUSTED_PROXIES: ${GPUBOARD_TRUSTED_PROXIES:-}
    ports:
      - ${PUBLISH_ON:-127.0.0.1:8000}:8000
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/healthz')"]
      interval: 10s
      start_period: 30s

  agent:
    profiles: [agent]
    build:
      context: .
      target: agent
      args:
        CUDA_EXTRA: ${CUDA_EXTRA:-cuda12}
    command: [gpuagent, submit, --require-gpu]
    user: gpuboard
    depends_on:
      gpuboard:
        condition: service_healthy
    environment:
      GPUAGENT_SERVER: http://gpuboard:8000
      GPUAGENT_TOKEN: ${GPUAGENT_TOKEN:-}
      # A container has a new host name at each start, and would pass for a new machine.
      GPUAGENT_NAME: ${GPUAGENT_NAME:-docker-host}
      GPUAGENT_MACHINE_ID: ${GPUAGENT_NAME:-docker-host}
    volumes:
      - agent:/home/gpuboard
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: all
              capabilities: [gpu]

volumes:
  database:
  agent:
