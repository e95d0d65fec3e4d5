image:
  # No image is published. Build deploy/Dockerfile, push it, and name it here.
  repository: ""
  tag: ""  # The chart's appVersion if empty.
  pullPolicy: IfNotPresent
  pullSecrets: []  # Names of Secrets.

# Volcano's volcano-scheduler.conf. The scheduler follows a change without a restart.
schedulerConfig: |
  actions: enqueue, allocate, backfill
  tiers:
  - plugins:
    - name: priority
    - name: gang
    - name: conformance
  - plugins:
    - name: overcommit
    - name: drf
    - name: predicates
    - name: proportion
    - name: nodeorder
    - name: binpack

# Where the Lease `lahar` is. Every Lahar that may meet on a cluster must name the same.
leaseNamespace: kube-system

# For trials: register this many nodes that only pretend to run their pods.
simulatedNodes: 0

webhooks:
  enabled: true
  # While admission is down, Fail refuses new Jobs, Queues and PodGroups. Ignore lets them in unchecked.
  failurePolicy: Fail
  timeoutSeconds: 10

gateway:
  serviceType: ClusterIP
  serviceAnnotations: {}
  # More DNS names and addresses for the certificate, such as a load balancer's.
  extraNames: []

redis:
  image: redis:8
  # A Secret with the keys `password` and `gateway-password`. If empty, the chart makes one for the
  # bundled Redis, and keeps it across upgrades.
  existingSecret: ""
  external:
    # In place of the bundled Redis: rediss://[USER@]HOST:PORT, or
    # rediss+sentinel://[USER@]HOST:PORT,HOST:PORT/MASTER. The password goes in existingSecret.
    url: ""
    # The same with a read-only user, for the gateway. If empty, it uses `url` and `password`.
    gatewayUrl: ""
    # A Secret whose `ca.crt` verifies that Redis. If empty, the public CAs do.
    caSecret: ""
    # Allow a URL without TLS.
    insecurePlaintext: false

networkPolicy:
  enabled: true
  # NetworkPolicy peers. Who may reach the gateway: anyone, if empty.
  gatewayFrom: []
  # Who may read /metrics: nobody, if empty.
  metricsFrom: []

# For every workload.
defaults:
  replicas: 1
  # No limits: memory follows the size of the cluster, and throttling would slow every bind.
  resources:
    requests: {cpu: 100m, memory: 256Mi}
  priorityClassName: system-cluster-critical
  nodeSelector: {}
  tolerations: []
  affinity: {}
  podAnnotations: {}
  podSecurityContext:
    runAsNonRoot: true
    runAsUser: 999
    runAsGroup: 999
    seccompProfile: {type: RuntimeDefault}
  seLinuxOptions: {}
  # More settings, such as LAHAR_LOG_LEVEL: debug.
  env: {}

# For one workload, `redis` included. A key here replaces that key of `defaults`.
services:
  admission:
    replicas: 2
  batch-scheduler:
    resources:
      requests: {cpu: 500m, memory: 512Mi}
  kube-sync:
    resources:
      requests: {cpu: 250m, memory: 256Mi}
  redis:
    resources:
      requests: {cpu: 250m, memory: 512Mi}
