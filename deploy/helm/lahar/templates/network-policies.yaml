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
    {{- if kindIs "slice" $service.calledBy }}
    from:
    {{- range $service.calledBy }}
    - podSelector:
        matchLabels: {{- include "lahar.selector" (list $ .) | nindent 10 }}
    {{- end }}
    {{- else if and (eq $name "gateway") $.Values.networkPolicy.gatewayFrom }}
    from: {{- toYaml $.Values.networkPolicy.gatewayFrom | nindent 4 }}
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
