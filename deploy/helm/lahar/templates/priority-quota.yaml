{{- /* Some clusters, GKE's among them, admit a system-critical pod only where a quota covers it. */}}
apiVersion: v1
kind: ResourceQuota
metadata: {{- include "lahar.metadata" (list . "critical-pods") | nindent 2 }}
spec:
  hard: {pods: 1G}
  scopeSelector:
    matchExpressions:
    - scopeName: PriorityClass
      operator: In
      values: [system-cluster-critical, system-node-critical]
