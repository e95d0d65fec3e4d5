{{- range $name, $service := include "lahar.services" . | fromYaml }}
{{- $it := list $ $name }}
{{- $account := printf "%s-%s" $.Release.Name $name }}
---
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "lahar.metadata" $it | nindent 2 }}
{{- range $kind, $rules := dict "ClusterRole" $service.clusterRules "Role" $service.rules }}
{{- if $rules }}
{{- $metadata := include "lahar.clusterMetadata" $it | fromYaml }}
{{- if eq $kind "Role" }}
{{- $_ := set $metadata "namespace" ($service.rulesNamespace | default $.Release.Namespace) }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {{- toYaml $metadata | nindent 2 }}
rules: {{- toYaml $rules | nindent 0 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{- toYaml $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $account }}}
subjects:
- {kind: ServiceAccount, name: {{ $account }}, namespace: {{ quote $.Release.Namespace }}}
{{- end }}
{{- end }}
{{- end }}
