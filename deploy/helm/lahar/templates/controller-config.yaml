{{- with .Values.custom.controller_config_override }}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "lahar.metadata" (list $ "controller-configmap") | nindent 2 }}
data:
  volcano-controller.conf: {{ toJson . }}
{{- end }}
