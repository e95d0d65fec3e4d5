{{/*
How a service reaches Redis: its `env`, and the `secret` and `key` of its password, if there is one.
Takes (list $ ACCESS), where ACCESS is "read" or "write".
*/}}
{{- define "lahar.redisClient" -}}
{{- $root := first . -}}
{{- $redis := $root.Values.redis -}}
{{- $external := $redis.external -}}
{{- $reads := eq (index . 1) "read" -}}
{{- $env := dict -}}
{{- $url := "" -}}
{{- $secret := $redis.existingSecret -}}
{{- if $external.url }}
  {{- $reads = and $reads (not (empty $external.gatewayUrl)) }}
  {{- $url = ternary $external.gatewayUrl $external.url $reads }}
  {{- if not (hasPrefix "rediss" $url) }}
    {{- $_ := set $env "LAHAR_INSECURE_PLAINTEXT" "true" }}
  {{- else }}
    {{- $ca := empty $external.caSecret | ternary "/etc/ssl/certs/ca-certificates.crt" "/etc/lahar/redis-ca/ca.crt" }}
    {{- $url = print $url (contains "?" $url | ternary "&" "?") "ssl_ca_certs=" $ca }}
  {{- end }}
{{- else }}
  {{- $url = printf "rediss://%s@%s:6379" (ternary "gateway" "lahar" $reads) (include "lahar.host" (list $root "redis")) }}
  {{- $secret = include "lahar.redisSecret" $root }}
{{- end }}
{{- $_ := set $env "LAHAR_REDIS_URL" $url -}}
{{- if $secret }}{{ $_ := set $env "LAHAR_REDIS_PASSWORD_FILE" "/etc/lahar/redis/password" }}{{ end -}}
{{- toYaml (dict "env" $env "secret" $secret "key" (ternary "gateway-password" "password" $reads)) -}}
{{- end }}

{{- define "lahar.redisSecret" -}}
{{ .Values.redis.existingSecret | default (print .Release.Name "-redis") }}
{{- end }}
