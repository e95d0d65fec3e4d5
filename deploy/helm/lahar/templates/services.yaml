{{- range $name, $service := include "lahar.services" . | fromYaml }}
{{- if $service.calledBy }}
{{- $it := list $ $name }}
{{- $exposure := $service.exposure | default dict }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "lahar.metadata" $it | nindent 2 }}
  {{- with $exposure.serviceAnnotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ $exposure.serviceType | default "ClusterIP" }}
  selector: {{- include "lahar.selector" $it | nindent 4 }}
  ports:
  - {name: tls, port: {{ if $service.webhooks }}443{{ else }}7410{{ end }}, targetPort: api}
{{- end }}
{{- end }}
