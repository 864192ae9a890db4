#!/usr/bin/env bash
# MLflow on PostgreSQL, with artifacts in S3 and a login. compose.yaml runs this, and so can any machine
# with `pip install ".[team]"`. Secrets come from the environment, and none has a default.
set -euo pipefail
: "${PGHOST:?}" "${PGUSER:?}" "${PGPASSWORD:?}" "${PGDATABASE:?}"
: "${AWS_ACCESS_KEY_ID:?}" "${AWS_SECRET_ACCESS_KEY:?}" "${BUCKET:?}"
: "${MLFLOW_AUTH_ADMIN_PASSWORD:?}" "${MLFLOW_FLASK_SERVER_SECRET_KEY:?}"

export MLFLOW_DISABLE_TELEMETRY=true MLFLOW_MODEL_CATALOG_URI='' MLFLOW_DISABLE_AGENT_HINT=1
export MLFLOW_SERVER_ENABLE_JOB_EXECUTION=false MLFLOW_ENABLE_AI_GATEWAY=false AWS_EC2_METADATA_DISABLED=true

# PostgreSQL's client reads the PG* variables, so the password is in no command line and no file.
database="postgresql+psycopg2:///$PGDATABASE"
MLFLOW_AUTH_CONFIG_PATH=$(mktemp)
export MLFLOW_AUTH_CONFIG_PATH
cat > "$MLFLOW_AUTH_CONFIG_PATH" <<INI
[mlflow]
default_permission = NO_PERMISSIONS
database_uri = $database
admin_username = admin
authorization_function = mlflow.server.auth:authenticate_request_basic_auth
auth_cache_ttl_seconds = 60
INI

python - <<'PYTHON'
import os

import boto3

s3, bucket = boto3.client("s3"), os.environ["BUCKET"]
try:
    s3.head_bucket(Bucket=bucket)
except s3.exceptions.ClientError:
    # S3 wants to be told any region but its first.
    first = s3.meta.region_name in ("us-east-1", "aws-global")
    place = {} if first else {"CreateBucketConfiguration": {"LocationConstraint": s3.meta.region_name}}
    s3.create_bucket(Bucket=bucket, **place)
PYTHON

exec mlflow server --app-name basic-auth --backend-store-uri "$database" --artifacts-destination "s3://$BUCKET/mlflow" \
    --host "${BIND:-127.0.0.1}" --port "${PORT:-5000}" --workers "${WORKERS:-4}"
