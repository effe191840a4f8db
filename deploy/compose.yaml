# MinIO, three frontends and HAProxy:
#
#   docker compose -f deploy/compose.yaml up --build --wait
#
# Kafka is at 127.0.0.1:9092 from the host, and at haproxy:19092 from containers
# on the network varve_default. The native protocol is on port 7092 of both, and
# HTTP on 8092.
name: varve

x-frontend: &frontend
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  command:
    - serve
    - --bucket=minio://minio:9000/varve?tls=false
    - --data-dir=/data
    - --kafka-listen=0.0.0.0:9092
    - --advertise=127.0.0.1:${KAFKA_PORT:-9092}
    - --kafka-listen=0.0.0.0:19092
    - --advertise=haproxy:19092
    - --native-listen=0.0.0.0:7092
    - --peer-listen=0.0.0.0:6092
    - --proxy-protocol
    - --allow-anonymous
    - --drain-delay=2s
  environment:
    VARVE_HTTP_LISTEN: 0.0.0.0:8092 # a variable, so that the health check sees it too
    AWS_ACCESS_KEY_ID: &user ${MINIO_ROOT_USER:-varve}
    AWS_SECRET_ACCESS_KEY: &password ${MINIO_ROOT_PASSWORD:-varve-local-only}
  healthcheck:
    test: [CMD, /usr/local/bin/varve, health]
    interval: 2s
    timeout: 3s
    start_period: 30s
  depends_on:
    minio: { condition: service_healthy }
  stop_grace_period: 1m
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: [no-new-privileges:true]

services:
  minio:
    image: ${MINIO_IMAGE:-quay.io/minio/minio:RELEASE.2025-09-07T16-13-09Z}
    # On a single drive, a top-level directory is a bucket.
    entrypoint: [sh, -c, "mkdir -p /data/varve && exec minio server --address 0.0.0.0:9000 /data"]
    environment:
      MINIO_ROOT_USER: *user
      MINIO_ROOT_PASSWORD: *password
      MINIO_BROWSER: "off"
      MINIO_UPDATE: "off"
    volumes: [bucket:/data]
    healthcheck:
      test: [CMD, mc, ready, local]
      interval: 2s
      timeout: 3s
      start_period: 30s
    restart: unless-stopped

  frontend-1: *frontend
  frontend-2: *frontend
  frontend-3: *frontend

  haproxy:
    image: ${HAPROXY_IMAGE:-haproxy:3.2-alpine}
    volumes: [./haproxy.cfg:/usr/local/etc/haproxy/haproxy.cfg:ro]
    environment:
      LB_KAFKA: 0.0.0.0:9092
      LB_KAFKA_INTERNAL: 0.0.0.0:19092
      LB_NATIVE: 0.0.0.0:7092
      LB_HTTP: 0.0.0.0:8092
      LB_STATS: 0.0.0.0:8404
      LB_DNS: 127.0.0.11:53 # Docker's own
      FRONTEND_1_KAFKA: frontend-1:9092
      FRONTEND_2_KAFKA: frontend-2:9092
      FRONTEND_3_KAFKA: frontend-3:9092
      FRONTEND_1_KAFKA_INTERNAL: frontend-1:19092
      FRONTEND_2_KAFKA_INTERNAL: frontend-2:19092
      FRONTEND_3_KAFKA_INTERNAL: frontend-3:19092
      FRONTEND_1_NATIVE: frontend-1:7092
      FRONTEND_2_NATIVE: frontend-2:7092
      FRONTEND_3_NATIVE: frontend-3:7092
      FRONTEND_1_HTTP: frontend-1:8092
      FRONTEND_2_HTTP: frontend-2:8092
      FRONTEND_3_HTTP: frontend-3:8092
      FRONTEND_1_HTTP_PORT: "8092"
      FRONTEND_2_HTTP_PORT: "8092"
      FRONTEND_3_HTTP_PORT: "8092"
    ports:
      - 127.0.0.1:${KAFKA_PORT:-9092}:9092
      - 127.0.0.1:${NATIVE_PORT:-7092}:7092
      - 127.0.0.1:${HTTP_PORT:-8092}:8092
      - 127.0.0.1:${STATS_PORT:-8404}:8404
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8404/readyz"]
      interval: 2s
      timeout: 3s
      start_period: 30s
    depends_on:
      frontend-1: { condition: service_healthy }
      frontend-2: { condition: service_healthy }
      frontend-3: { condition: service_healthy }
    stop_signal: SIGTERM # the image's default waits for clients, and Kafka's never leave
    restart: unless-stopped

volumes:
  bucket:
