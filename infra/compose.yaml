# Prefect on PostgreSQL, a Dask scheduler, workers and the deployments, on one Docker host. See docs/clusters.md.
name: recourse

x-node: &node
  image: recourse-flows:0.4.0
  # `scheduler` builds it for all. Several builds of one tag would race, and a registry's image is not ours.
  pull_policy: never
  # Keys and output belong to one user, and no other can read them.
  user: ${RECOURSE_USER:?set it to the output of id -u}
  init: true
  restart: unless-stopped
  read_only: true
  tmpfs: ["/tmp:exec"]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  env_file:
    - {path: "${RECOURSE_SITE:?set it to the folder with keys/, job/ and runs/}/secrets.env", required: false}
  volumes:
    - ${RECOURSE_SITE}/keys:/keys:ro
    - ${RECOURSE_SITE}/job:/job:ro
    - ${RECOURSE_SITE}/runs:/runs

services:
  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: prefect
      POSTGRES_PASSWORD_FILE: /run/secrets/database-password
    secrets: [database-password]
    volumes: ["database:/var/lib/postgresql/data"]
    networks: [database]
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=prefect]
      interval: 5s

  prefect:
    <<: *node
    command: recourse cluster server --host 0.0.0.0 --database prefect@postgres:5432/prefect
    ports: ["127.0.0.1:4200:4200"]
    networks: [default, database]
    depends_on:
      postgres: {condition: service_healthy}
    healthcheck:
      test: [CMD, python, -c, "import socket; socket.create_connection(('127.0.0.1', 4200))"]
      interval: 5s
      start_period: 2m

  scheduler:
    <<: *node
    build: {context: .., dockerfile: infra/Dockerfile}
    command: recourse cluster scheduler --host scheduler

  worker:
    <<: *node
    command: recourse cluster worker tls://scheduler:8786 --workers 1
    deploy: {replicas: 2}
    depends_on: [scheduler]

  serve:
    <<: *node
    command: sh -c 'PREFECT_API_AUTH_STRING=$$(cat "$$RECOURSE_KEYS/password") exec recourse serve job.yaml'
    environment:
      PREFECT_API_URL: https://prefect:4200/api
      PREFECT_API_SSL_CERT_FILE: /keys/ca.pem
      RECOURSE_SCHEDULER: tls://scheduler:8786
      RECOURSE_RUNS: ${RECOURSE_RUNS:-/runs}
    stop_grace_period: 40s
    depends_on:
      prefect: {condition: service_healthy}
      worker: {condition: service_started}

networks:
  database: {internal: true}

volumes:
  database:

secrets:
  database-password:
    file: ${RECOURSE_SITE}/keys/database-password
