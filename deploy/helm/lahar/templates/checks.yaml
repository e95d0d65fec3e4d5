{{- /* What values.schema.json cannot say, or cannot say clearly. */}}

{{- if not .Values.image.repository }}
{{- fail "image.repository is not set: no image is published, so build deploy/Dockerfile and name yours" }}
{{- end }}

{{- range $name, $_ := include "lahar.services" . | fromYaml }}
{{- if gt (len (print $.Release.Name "-" $name)) 63 }}
{{- fail (printf "the release's name is too long: %s-%s passes 63 characters" $.Release.Name $name) }}
{{- end }}
{{- end }}

{{- $external := .Values.redis.external }}
{{- range $key := list "gatewayUrl" "caSecret" "insecurePlaintext" }}
{{- if and (get $external $key) (not $external.url) }}
{{- fail (printf "redis.external.%s needs redis.external.url" $key) }}
{{- end }}
{{- end }}
{{- range $key := list "url" "gatewayUrl" }}
{{- with get $external $key }}
{{- if regexMatch "://[^@]*:[^@]*@|[?&][a-z_]*password=" . }}
{{- fail (printf "redis.external.%s holds a password, which anyone who may read Deployments would see; put it in redis.existingSecret" $key) }}
{{- end }}
{{- if not (or (hasPrefix "rediss" .) $external.insecurePlaintext) }}
{{- fail (printf "redis.external.%s has no TLS; use rediss://, or set redis.external.insecurePlaintext" $key) }}
{{- end }}
{{- end }}
{{- end }}

{{- if gt (int (dig "redis" "replicas" 1 (.Values.services | default dict))) 1 }}
{{- fail "services.redis.replicas cannot pass 1; for failover, use redis.external.url with Sentinel" }}
{{- end }}
