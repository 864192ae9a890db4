# A team's MLflow server. docs/clusters.md says how to start it.
# It is published on loopback only: put a proxy with TLS in front, and name it in MLFLOW_SERVER_ALLOWED_HOSTS.
name: widtune-mlflow

services:
  mlflow:
    build: .
    restart: unless-stopped
    ports:
      - 127.0.0.1:5000:5000
    depends_on:
      postgres: {condition: service_healthy}
      s3: {condition: service_healthy}
    environment:
      BIND: 0.0.0.0
      MLFLOW_SERVER_ALLOWED_HOSTS: ${MLFLOW_SERVER_ALLOWED_HOSTS:-localhost:*,127.0.0.1:*}
      MLFLOW_AUTH_ADMIN_PASSWORD: ${MLFLOW_ADMIN_PASSWORD:?at least 12 characters}
      MLFLOW_FLASK_SERVER_SECRET_KEY: ${MLFLOW_SECRET_KEY:?a long random string}
      PGHOST: postgres
      PGUSER: mlflow
      PGDATABASE: mlflow
      PGPASSWORD: ${POSTGRES_PASSWORD:?a long random string}
      BUCKET: widtune
      AWS_ENDPOINT_URL: http://s3:9000
      AWS_ACCESS_KEY_ID: widtune
      AWS_SECRET_ACCESS_KEY: ${S3_PASSWORD:?a long random string}

  postgres:
    image: postgres:17  # A newer major version cannot open an existing volume.
    restart: unless-stopped
    environment:
      POSTGRES_USER: mlflow
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?a long random string}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, mlflow]
      interval: 5s

  s3:
    # MinIO no longer publishes an image. This is conda-forge's build, which the tests run too.
    build:
      dockerfile_inline: |
        FROM mambaorg/micromamba:2
        USER root
        RUN micromamba install --yes --name base --channel conda-forge minio-server && micromamba clean --all --yes
    command: minio server /data
    restart: unless-stopped
    environment:
      MINIO_ROOT_USER: widtune
      MINIO_ROOT_PASSWORD: ${S3_PASSWORD:?a long random string}
      MINIO_UPDATE: "off"
      MINIO_BROWSER: "off"
    volumes:
      - artifacts:/data
    healthcheck:
      test: [CMD, bash, -c, ": > /dev/tcp/127.0.0.1/9000"]
      interval: 5s

volumes:
  database:
  artifacts:
