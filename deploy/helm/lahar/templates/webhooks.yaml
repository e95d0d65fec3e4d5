{{- if .Values.webhooks.enabled }}
{{- $policy := .Values.webhooks.failurePolicy }}
{{- /* Operators resize the PodGroups of running work, so those updates never wait for admission. */}}
{{- $hooks := list
  (dict "name" "jobs" "plural" "jobs" "operations" (list "CREATE" "UPDATE") "policy" $policy)
  (dict "name" "queues" "plural" "queues" "operations" (list "CREATE" "UPDATE") "policy" $policy)
  (dict "name" "podgroups" "plural" "podgroups" "operations" (list "CREATE") "policy" $policy)
  (dict "name" "podgroup-updates" "plural" "podgroups" "operations" (list "UPDATE") "policy" "Ignore")
}}
{{- /* A HyperNode has no defaults. */}}
{{- $hypernodes := dict "name" "hypernodes" "plural" "hypernodes" "operations" (list "CREATE" "UPDATE") "policy" $policy }}
{{- $hooksOf := dict "mutate" $hooks "validate" (append $hooks $hypernodes) }}
{{- $groups := dict "jobs" "batch" "queues" "scheduling" "podgroups" "scheduling" "hypernodes" "topology" }}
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
{{- range get $hooksOf $action }}
{{- $guardsDeletion := and (eq $action "validate") (eq .plural "queues") }}
- name: {{ $action }}.{{ .name }}.lahar
  admissionReviewVersions: [v1]
  sideEffects: None
  failurePolicy: {{ .policy }}
  timeoutSeconds: {{ $.Values.webhooks.timeoutSeconds }}
  {{- /* The certificates service sets the caBundle. */}}
  clientConfig:
    service:
      name: {{ $.Release.Name }}-admission
      namespace: {{ quote $.Release.Namespace }}
      path: /{{ .plural }}/{{ $action }}
  rules:
  - apiGroups: [{{ get $groups .plural }}.volcano.sh]
    apiVersions: [{{ if eq (get $groups .plural) "scheduling" }}v1beta1{{ else }}v1alpha1{{ end }}]
    resources: [{{ .plural }}]
    operations: {{ ternary (append .operations "DELETE") .operations $guardsDeletion | toJson }}
    scope: "*"
  {{- /* Invariant: an outage of admission cannot touch running work. A PodGroup has no status
  subresource, so only what has changed tells a status write from an edit. */}}
  matchConditions:
  - name: not-by-lahar
    expression: '!(request.userInfo.username in {{ toJson $accounts }})'
  - name: is-an-edit
    expression: >-
      request.operation != "UPDATE" || object.?spec != oldObject.?spec ||
      object.metadata.?annotations != oldObject.metadata.?annotations
{{- end }}
{{- end }}
{{- end }}
