{{- if .Values.networkPolicy.enabled }}
{{- $services := include "lahar.services" . | fromYaml }}
{{- range $name, $service := $services }}
{{- $it := list $ $name }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "lahar.metadata" $it | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "lahar.selector" $it | nindent 6 }}
  {{- /* Egress stays open: every service needs the API server, which no selector can name. */}}
  policyTypes: [Ingress]
  {{- if or $service.calledBy $.Values.networkPolicy.metricsFrom }}
  ingress:
  {{- end }}
  {{- if $service.calledBy }}
  - ports: [{port: api}]
    {{- $isOpenToUsers := and (has "users" $service.calledBy) (not $service.usersFrom) }}
    {{- if not (or $isOpenToUsers (has "anyone" $service.calledBy)) }}
    from:
    {{- range without $service.calledBy "users" }}
    - podSelector:
        matchLabels: {{- include "lahar.selector" (list $ .) | nindent 10 }}
    {{- end }}
    {{- with $service.usersFrom }}{{ toYaml . | nindent 4 }}{{ end }}
    {{- end }}
  {{- end }}
  {{- with $.Values.networkPolicy.metricsFrom }}
  - ports: [{port: metrics}]
    from: {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
{{- if not .Values.redis.external.url }}
{{- $it := list . "redis" }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "lahar.metadata" $it | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "lahar.selector" $it | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
  - ports: [{port: redis}]
    from:
    {{- range $name, $service := $services }}
    {{- if $service.redis }}
    - podSelector:
        matchLabels: {{- include "lahar.selector" (list $ $name) | nindent 10 }}
    {{- end }}
    {{- end }}
{{- end }}
{{- end }}
