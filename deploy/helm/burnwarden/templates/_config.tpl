{{/* burnwarden.yaml: the user's `config`, and the keys that follow from how the pod is built. */}}
{{- define "burnwarden.config" -}}
{{- $config := deepCopy .Values.config -}}
{{- include "burnwarden.refuseSecrets" (dict "value" $config "path" "config") -}}
{{- if hasKey $config "dry_run" -}}
  {{- fail "Set dryRun, not config.dry_run: it also decides what the ServiceAccount may do." -}}
{{- end -}}
{{- range $key := list "state_dir" "database_url_file" "slurm" -}}
  {{- if hasKey $config $key }}{{ fail (printf "config.%s cannot be set through this chart" $key) }}{{ end -}}
{{- end -}}
{{- $own := dict
  "dry_run" .Values.dryRun
  "state_dir" "/var/lib/burnwarden"
  "database_url_file" "/etc/burnwarden/database/url"
  "kubernetes" (dict "in_cluster" true)
-}}
{{- range $kind := list "runbooks" "slos" "drills" -}}
  {{- $given := get $.Values $kind -}}
  {{- if or $given.files $given.configMaps -}}
    {{- $_ := set $own $kind (dict "dir" (printf "/etc/burnwarden/%s" $kind)) -}}
  {{- end -}}
{{- end -}}
{{- with (include "burnwarden.tasks" . | fromJson).tasks }}{{ $_ := set $own "tasks" . }}{{ end -}}
{{- $publish := and .Values.admissionPolicy.enabled (not .Values.dryRun) -}}
{{- $_ := set $own "budgets" (dict "admission" (dict "enabled" $publish "namespace" .Release.Namespace "config_map" "burnwarden-freezes")) -}}
{{- if not $config.external_url -}}
  {{- $_ := set $own "external_url" (.Values.ingress.enabled | ternary (printf "https://%s" .Values.ingress.host) (include "burnwarden.url" .)) -}}
{{- end -}}
{{- mergeOverwrite $config $own | toYaml -}}
{{- end -}}

{{/* Stops the install if a secret is written out anywhere under `value`. The message never holds the secret. */}}
{{- define "burnwarden.refuseSecrets" -}}
{{- $path := .path -}}
{{- if kindIs "map" .value -}}
  {{- $secret := list "database_url" "token" "bearer_token" "password" "routing_key" "secret" "client_secret" "webhook_secret" -}}
  {{- if has (toString .value.type) (list "slack" "webhook") -}}
    {{- $secret = append $secret "url" -}}
  {{- end -}}
  {{- range $key, $value := .value -}}
    {{- if has $key $secret -}}
      {{- fail (printf "%s.%s would be stored in a ConfigMap. Put it in one of existingSecrets, and give %s_file: /etc/burnwarden/secrets/KEY" $path $key $key) -}}
    {{- end -}}
    {{- if not (has $key (list "fields" "pod" "manifest")) -}}{{/* another system's field names */}}
      {{- include "burnwarden.refuseSecrets" (dict "value" $value "path" (printf "%s.%s" $path $key)) -}}
    {{- end -}}
  {{- end -}}
{{- else if kindIs "slice" .value -}}
  {{- range $index, $value := .value -}}
    {{- include "burnwarden.refuseSecrets" (dict "value" $value "path" (printf "%s[%d]" $path $index)) -}}
  {{- end -}}
{{- end -}}
{{- end -}}
