apiVersion: v1
kind: ConfigMap
metadata: {{- include "lahar.metadata" (list . "scheduler-config") | nindent 2 }}
data:
  volcano-scheduler.conf: {{- toYaml .Values.schedulerConfig | nindent 4 }}
{{- with .Values.agentSchedulerConfig }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "lahar.metadata" (list $ "agent-scheduler-config") | nindent 2 }}
data:
  agent-scheduler.conf: {{ toJson . }}
{{- end }}
