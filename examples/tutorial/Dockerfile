FROM python:3.13-slim
RUN pip install --no-cache-dir 'celery[redis]'
WORKDIR /app
COPY tasks.py .
USER 65532
