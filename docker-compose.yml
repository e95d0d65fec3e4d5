# A standalone Lahar on simulated nodes. See docs/compose.md.
name: lahar

x-confined: &confined
  restart: unless-stopped
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-listening: &listening
  LAHAR_HOST: 0.0.0.0
  LAHAR_PORT: 7410
  LAHAR_METRICS_PORT: 7510

x-settings: &settings
  <<: *listening
  LAHAR_TLS_DIR: /etc/lahar/tls
  LAHAR_REDIS_URL: rediss://redis:6379
  LAHAR_REDIS_PASSWORD_FILE: /etc/lahar/redis-password

x-service: &service
  <<: *confined
  build: {context: ., dockerfile: deploy/Dockerfile}
  environment: *settings
  volumes: ["home:/var/lib/lahar:ro", "secrets:/etc/lahar:ro"]
  depends_on:
    redis: {condition: service_healthy}
  healthcheck:
    test:
    - CMD
    - python
    - -c
    # Not urllib, which would go through a proxy that Docker's settings name.
    - |
      import http.client, sys
      connection = http.client.HTTPConnection("localhost:7510")
      connection.request("GET", "/readyz")
      sys.exit(connection.getresponse().status != 200)
    interval: 5s
    timeout: 5s
    start_period: 1m

services:
  # Makes the tokens and the certificates, and renews the latter.
  certificates:
    <<: *service
    command: [serve, certificates]
    environment:
      <<: *listening
      LAHAR_OUTPUT_DIR: /etc/lahar/tls
      LAHAR_NAMES: localhost,127.0.0.1,gateway,binder,batch-scheduler,agent-scheduler,node-runner,redis
    volumes: ["home:/var/lib/lahar", "secrets:/etc/lahar"]
    depends_on: {}

  redis:
    <<: *confined
    image: redis:8
    user: "999:999"
    command:
    - sh
    - -euc
    - |
      umask 077
      [ -s /etc/lahar/redis-password ] || head -c 30 /dev/urandom | base64 >/etc/lahar/redis-password
      export REDISCLI_AUTH="$$(cat /etc/lahar/redis-password)"

      # Redis reads a renewed certificate only when told to.
      while sleep 60; do
        redis-cli -e -s /tmp/socket config set tls-cert-file /etc/lahar/tls/tls.crt >/dev/null || true
      done &

      exec redis-server - <<CONFIG
      bind 0.0.0.0
      port 0
      tls-port 6379
      tls-cert-file /etc/lahar/tls/tls.crt
      tls-key-file /etc/lahar/tls/tls.key
      tls-auth-clients no
      unixsocket /tmp/socket
      requirepass $$REDISCLI_AUTH
      dir /data
      save ""
      appendonly yes
      appendfsync always
      maxmemory-policy noeviction
      CONFIG
    volumes: ["store:/data", "secrets:/etc/lahar"]
    depends_on:
      certificates: {condition: service_healthy}
    healthcheck:
      test:
      - CMD-SHELL
      - REDISCLI_AUTH=$$(cat /etc/lahar/redis-password) redis-cli -e -s /tmp/socket ping
      interval: 5s
      timeout: 5s
      start_period: 1m

  gateway:
    <<: *service
    command: [serve, gateway]
    environment:
      <<: *settings
      LAHAR_BATCH_SCHEDULER_ADDRESS: batch-scheduler:7410
      LAHAR_AGENT_SCHEDULER_ADDRESS: agent-scheduler:7410
      LAHAR_NODE_RUNNER_ADDRESS: node-runner:7410
    ports: ["127.0.0.1:${GATEWAY_PORT:-7410}:7410"]

  binder:
    <<: *service
    command: [serve, binder]

  batch-scheduler:
    <<: *service
    command: [serve, batch-scheduler]
    environment:
      <<: *settings
      LAHAR_BINDER_ADDRESS: binder:7410

  agent-scheduler:
    <<: *service
    command: [serve, agent-scheduler]
    environment:
      <<: *settings
      LAHAR_BINDER_ADDRESS: binder:7410
      LAHAR_SCHEDULER_WORKER_COUNT: ${AGENT_WORKERS:-1}
    ports: ["127.0.0.1:${AGENT_PORT:-7418}:7410"]

  controllers:
    <<: *service
    command: [serve, controllers]

  node-runner:
    <<: *service
    command: [serve, node-runner]
    environment:
      <<: *settings
      LAHAR_SIMULATED_NODES: ${SIMULATED_NODES:-4}
      LAHAR_LOCAL_NODE: "false"
    volumes: ["home:/var/lib/lahar", "secrets:/etc/lahar:ro"]

volumes:
  home:  # The tokens, and the CA's key.
  secrets:  # The certificate, and Redis's password.
  store:
