{{- if .Values.webhooks.enabled }}
{{- $groups := dict "jobs" "batch.volcano.sh" "queues" "scheduling.volcano.sh" "podgroups" "scheduling.volcano.sh" }}
{{- $versions := dict "jobs" "v1alpha1" "queues" "v1beta1" "podgroups" "v1beta1" }}
{{- $operations := dict
  "mutate" (dict "jobs" "[CREATE]" "queues" "[CREATE]" "podgroups" "[CREATE]")
  "validate" (dict "jobs" "[CREATE, UPDATE]" "queues" "[CREATE, UPDATE, DELETE]" "podgroups" "[CREATE, UPDATE]")
}}
{{- $accounts := list }}
{{- range $name, $_ := include "lahar.services" . | fromYaml }}
{{- $accounts = append $accounts (printf "system:serviceaccount:%s:%s-%s" $.Release.Namespace $.Release.Name $name) }}
{{- end }}
{{- range $action, $kind := dict "mutate" "Mutating" "validate" "Validating" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: {{ $kind }}WebhookConfiguration
metadata:
  name: {{ quote $.Release.Name }}
  labels: {{- include "lahar.labels" (list $ "admission") | nindent 4 }}
webhooks:
{{- range $plural, $group := $groups }}
- name: {{ $action }}.{{ $plural }}.lahar
  admissionReviewVersions: [v1]
  sideEffects: None
  {{- /* Operators resize the PodGroups of running work. A new one still has to pass `mutate`. */}}
  {{- $resizes := and (eq $action "validate") (eq $plural "podgroups") }}
  failurePolicy: {{ ternary "Ignore" $.Values.webhooks.failurePolicy $resizes }}
  timeoutSeconds: {{ $.Values.webhooks.timeoutSeconds }}
  {{- /* The certificates service sets the caBundle. */}}
  clientConfig:
    service:
      name: {{ $.Release.Name }}-admission
      namespace: {{ quote $.Release.Namespace }}
      path: /{{ $plural }}/{{ $action }}
  rules:
  - apiGroups: [{{ $group }}]
    apiVersions: [{{ get $versions $plural }}]
    resources: [{{ $plural }}]
    operations: {{ index $operations $action $plural }}
    scope: "*"
  {{- /* Invariant: an outage of admission cannot touch running work. A PodGroup has no status
  subresource, so only its unchanged spec tells a status write from an edit. */}}
  matchConditions:
  - name: not-by-lahar
    expression: '!(request.userInfo.username in {{ toJson $accounts }})'
  - name: spec-is-new
    expression: request.operation != "UPDATE" || object.?spec != oldObject.?spec
{{- end }}
{{- end }}
{{- end }}
