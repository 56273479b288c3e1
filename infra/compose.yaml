# Put the variables marked :? into infra/.env, then: docker compose -f infra/compose.yaml up -d
name: peoplecount

x-product: &product
  image: peoplecount
  build: { context: .., dockerfile: infra/Dockerfile }
  restart: unless-stopped
  init: true

x-s3: &s3
  AWS_ACCESS_KEY_ID: ${S3_ACCESS_KEY:?choose an access key for the store}
  AWS_SECRET_ACCESS_KEY: ${S3_SECRET_KEY:?choose a secret key for the store}
  AWS_ENDPOINT_URL: http://s3:8333
  AWS_DEFAULT_REGION: us-east-1
  AWS_EC2_METADATA_DISABLED: "true"

x-detector: &detector detector:/home/peoplecount/.cache/huggingface
x-footage: &footage ${FOOTAGE:?name the folder that holds the recordings}:/footage:ro

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: prefect
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a password of letters and digits}
    volumes: [postgres:/var/lib/postgresql/data]
    healthcheck: { test: [CMD, pg_isready, -U, prefect], interval: 5s, retries: 20 }

  prefect:
    <<: *product
    command: prefect server start --host 0.0.0.0 --port 4200
    environment:
      PREFECT_SERVER_DATABASE_CONNECTION_URL: postgresql+asyncpg://prefect:${POSTGRES_PASSWORD}@postgres/prefect
      PREFECT_SERVER_API_AUTH_STRING: admin:${PREFECT_PASSWORD:?choose a password for Prefect's UI}
      PREFECT_SERVER_UI_API_URL: /api
      PREFECT_SERVER_UI_STATIC_DIRECTORY: /tmp/prefect-ui
    ports: ["127.0.0.1:4200:4200"]
    depends_on: { postgres: { condition: service_healthy } }
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as u; u.urlopen('http://127.0.0.1:4200/api/health')"]
      interval: 5s
      retries: 40

  s3:
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    command: server -dir=/data -ip=127.0.0.1 -ip.bind=127.0.0.1 -s3 -s3.ip.bind=0.0.0.0 -s3.port.iceberg=0 -master.telemetry=false
    environment: *s3
    volumes: [s3:/data]
    ports: ["127.0.0.1:8333:8333"]

  bucket:
    <<: *product
    restart: on-failure
    command: [python, -c, "import s3fs; s3fs.S3FileSystem().makedirs('counts', exist_ok=True)"]
    environment: *s3
    depends_on: [s3]

  scheduler:
    <<: *product
    command: dask scheduler --host 0.0.0.0 --port 8786 --no-dashboard --dashboard-address 127.0.0.1:8787

  worker:
    <<: *product
    command: dask worker tcp://scheduler:8786 --nworkers ${WORKERS:-4} --nthreads 1 --no-dashboard
    environment: *s3
    volumes: [*detector, *footage]
    depends_on: [scheduler]

  nightly:
    <<: *product
    command: peoplecount serve /site/site.toml
    environment:
      <<: *s3
      PREFECT_API_URL: http://prefect:4200/api
      PREFECT_API_AUTH_STRING: admin:${PREFECT_PASSWORD}
    volumes: [*detector, *footage, "${SITE:?name the folder that holds site.toml}:/site:ro"]
    depends_on:
      prefect: { condition: service_healthy }
      bucket: { condition: service_completed_successfully }
      worker: { condition: service_started }

volumes:
  detector:
  postgres:
  s3:
