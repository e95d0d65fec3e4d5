kube-sync:
  clusterRules:
  - apiGroups: [""]
    resources: [namespaces, nodes, pods, configmaps, persistentvolumes, persistentvolumeclaims]
    verbs: [list, watch]
  - {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: [list, watch]}
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses, csinodes, csidrivers, csistoragecapacities]
    verbs: [list, watch]
  - {apiGroups: [apps], resources: [replicasets, statefulsets, daemonsets], verbs: [list, watch]}
  - {apiGroups: [batch, batch.volcano.sh], resources: [jobs], verbs: [list, watch]}
  - {apiGroups: [scheduling.volcano.sh], resources: [queues], verbs: [list, watch]}
  - {apiGroups: [scheduling.volcano.sh], resources: [podgroups], verbs: [get, list, watch]}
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
  clusterRules:
  - {apiGroups: [""], resources: [pods/binding], verbs: [create]}
  - {apiGroups: [""], resources: [pods/status], verbs: [patch]}
  - {apiGroups: [""], resources: [pods], verbs: [delete]}
  - {apiGroups: [""], resources: [persistentvolumeclaims, persistentvolumes], verbs: [patch]}
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}

batch-scheduler:
  clusterRules:
  - apiGroups: [scheduling.volcano.sh]
    resources: [podgroups, podgroups/status, queues/status]
    verbs: [patch]
  - {apiGroups: [""], resources: [events], verbs: [create]}
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}

controllers:
  clusterRules:
  - {apiGroups: [""], resources: [pods], verbs: [create, patch, delete]}
  - {apiGroups: [""], resources: [pods/status], verbs: [patch]}
  - {apiGroups: [""], resources: [configmaps], verbs: [create, get, update, delete]}
  - {apiGroups: [""], resources: [services], verbs: [create]}
  - {apiGroups: [""], resources: [events], verbs: [create, patch]}
  - {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [create]}
  - {apiGroups: [batch.volcano.sh], resources: [jobs], verbs: [delete]}
  - {apiGroups: [batch.volcano.sh], resources: [jobs/status], verbs: [patch]}
  - {apiGroups: [batch.volcano.sh], resources: [jobs/finalizers], verbs: [update]}
  - apiGroups: [scheduling.volcano.sh]
    resources: [podgroups]
    verbs: [create, get, update, delete]
  - {apiGroups: [scheduling.volcano.sh], resources: [queues], verbs: [create]}
  - {apiGroups: [scheduling.volcano.sh], resources: [queues/status], verbs: [patch]}

gateway:
  # It writes with its caller's token, and so needs no right to write.
  clusterRules:
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
  - {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}

{{- if .Values.webhooks.enabled }}
admission:
  clusterRules:
  - {apiGroups: [""], resources: [namespaces], verbs: [get, list]}
  - {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: [get, list]}
  - {apiGroups: [scheduling.volcano.sh], resources: [queues], verbs: [get, list]}
{{- end }}

certificates:
  {{- if .Values.webhooks.enabled }}
  clusterRules:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [{{ quote .Release.Name }}]
    verbs: [get, update, patch]
  {{- end }}
  rules:
  - {apiGroups: [""], resources: [secrets, configmaps], verbs: [create]}
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [{{ .Release.Name }}-tls, {{ .Release.Name }}-tls-ca]
    verbs: [get, update, patch]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [{{ .Release.Name }}-tls-ca]
    verbs: [get, update, patch]

{{- if .Values.simulatedNodes }}
node-runner:
  clusterRules:
  - {apiGroups: [""], resources: [nodes], verbs: [create, delete]}
  - {apiGroups: [""], resources: [pods/status], verbs: [patch]}
  - {apiGroups: [""], resources: [pods], verbs: [delete]}
{{- end }}
