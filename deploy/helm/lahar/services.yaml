{{- /*
Lahar's services. Each entry becomes a Deployment, a ServiceAccount with its roles, a NetworkPolicy
and, if it has callers, a Service. A new one also needs its name in values.schema.json.

  redis         "write" or "read", if it uses the store
  calledBy      the services that call it, or "anyone"
  webhooks      it serves the API server's webhooks, and not gRPC
  makesTls      it makes the TLS Secret, and so cannot wait to mount it
  configMap     mounted at /etc/lahar/config
  env           its own settings
  clusterRules  what it may do in the whole cluster
  rules         what it may do in rulesNamespace, which is by default the release's
*/ -}}

kube-sync:
  redis: write
  env:
    LAHAR_LEASE_NAMESPACE: {{ quote .Values.leaseNamespace }}
  clusterRules:
  - apiGroups: [""]
    resources: [namespaces, nodes, pods, configmaps, services]
    verbs: [list, watch]
  - {apiGroups: [""], resources: [persistentvolumes, persistentvolumeclaims], verbs: [list, watch]}
  - {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [list, watch]}
  - {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: [list, watch]}
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses, csinodes, csidrivers, csistoragecapacities]
    verbs: [list, watch]
  - {apiGroups: [apps], resources: [replicasets, statefulsets, daemonsets], verbs: [list, watch]}
  - {apiGroups: [batch, batch.volcano.sh], resources: [jobs], verbs: [list, watch]}
  - {apiGroups: [scheduling.volcano.sh], resources: [queues], verbs: [list, watch]}
  - {apiGroups: [scheduling.volcano.sh], resources: [podgroups], verbs: [get, list, watch]}
  - {apiGroups: [shard.volcano.sh], resources: [nodeshards], verbs: [list, watch]}
  - {apiGroups: [""], resources: [pods/status], verbs: [patch]}
  rulesNamespace: {{ quote .Values.leaseNamespace }}
  rules:
  # RBAC cannot limit a create to one name.
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [lahar]
    verbs: [get, update]

binder:
  redis: write
  calledBy: [batch-scheduler]
  clusterRules:
  - {apiGroups: [""], resources: [pods/binding], verbs: [create]}
  - {apiGroups: [""], resources: [pods/status], verbs: [patch]}
  - {apiGroups: [""], resources: [pods], verbs: [delete]}
  - {apiGroups: [""], resources: [persistentvolumeclaims, persistentvolumes], verbs: [patch]}
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}

batch-scheduler:
  redis: write
  calledBy: [gateway]
  configMap: {{ .Release.Name }}-scheduler-config
  env:
    LAHAR_BINDER_ADDRESS: {{ include "lahar.host" (list . "binder") }}:7410
    LAHAR_SCHEDULER_CONFIG: /etc/lahar/config/volcano-scheduler.conf
  clusterRules:
  - apiGroups: [scheduling.volcano.sh]
    resources: [podgroups, podgroups/status, queues/status]
    verbs: [patch]
  - {apiGroups: [""], resources: [events], verbs: [create]}
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}

controllers:
  redis: write
  clusterRules:
  - {apiGroups: [""], resources: [pods], verbs: [create, patch, delete]}
  - {apiGroups: [""], resources: [pods/status], verbs: [patch]}
  - {apiGroups: [""], resources: [configmaps], verbs: [create, get, update, delete]}
  - {apiGroups: [""], resources: [services], verbs: [create, delete]}
  - {apiGroups: [""], resources: [events], verbs: [create, patch]}
  - {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [create, delete]}
  - {apiGroups: [batch.volcano.sh], resources: [jobs], verbs: [delete]}
  - {apiGroups: [batch.volcano.sh], resources: [jobs/status], verbs: [patch]}
  - {apiGroups: [batch.volcano.sh], resources: [jobs/finalizers], verbs: [update]}
  - apiGroups: [scheduling.volcano.sh]
    resources: [podgroups]
    verbs: [create, get, update, delete]
  - {apiGroups: [scheduling.volcano.sh], resources: [queues], verbs: [create]}
  - {apiGroups: [scheduling.volcano.sh], resources: [queues/status], verbs: [patch]}

gateway:
  redis: read
  calledBy: anyone
  env:
    LAHAR_BATCH_SCHEDULER_ADDRESS: {{ include "lahar.host" (list . "batch-scheduler") }}:7410
  # It writes with its caller's token, and so needs no right to write.
  clusterRules:
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
  - {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}

{{- if .Values.webhooks.enabled }}
admission:
  webhooks: true
  calledBy: anyone  # No selector can name the API server.
  env:
    LAHAR_WEBHOOK_PORT: 8443
  clusterRules:
  - {apiGroups: [""], resources: [namespaces], verbs: [get, list]}
  - {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: [get, list]}
  - {apiGroups: [scheduling.volcano.sh], resources: [queues], verbs: [get, list]}
{{- end }}

certificates:
  makesTls: true
  env:
    LAHAR_NAMESPACE: {{ quote .Release.Namespace }}
    LAHAR_SECRET: {{ .Release.Name }}-tls
    {{- if .Values.webhooks.enabled }}
    LAHAR_WEBHOOK_CONFIGURATION: {{ quote .Release.Name }}
    {{- end }}
  {{- if .Values.webhooks.enabled }}
  clusterRules:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [{{ quote .Release.Name }}]
    verbs: [get, patch]
  {{- end }}
  rules:
  - {apiGroups: [""], resources: [secrets, configmaps], verbs: [create]}
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [{{ .Release.Name }}-tls, {{ .Release.Name }}-tls-ca]
    verbs: [get, update]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [{{ .Release.Name }}-tls-ca]
    verbs: [get, update]

{{- if .Values.simulatedNodes }}
node-runner:
  redis: write
  env:
    LAHAR_SIMULATED_NODES: {{ int .Values.simulatedNodes }}
    LAHAR_HOME: /tmp
  clusterRules:
  - {apiGroups: [""], resources: [nodes], verbs: [create, delete]}
  - {apiGroups: [""], resources: [pods/status], verbs: [patch]}
  - {apiGroups: [""], resources: [pods], verbs: [delete]}
  rulesNamespace: kube-node-lease
  rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create, patch]}
{{- end }}
