FROM python:3.14-slim
RUN pip install --no-cache-dir "mlflow[auth]>=3.19,<4" boto3 psycopg2-binary && useradd --create-home mlflow
COPY serve.sh /usr/local/bin/serve.sh
USER mlflow
CMD ["bash", "/usr/local/bin/serve.sh"]
