{{- with .Values.prometheusRule }}
{{- if .enabled }}
{{- $files := dict }}
{{- if .rules }}
  {{- $_ := set $files "rules" .rules }}
{{- else }}
  {{- if and .slos (or $.Values.slos.files $.Values.slos.configMaps $.Values.config.slos) }}
    {{- fail "The chart holds rules for the bundled SLOs as they ship. Write yours with `burnwarden rules > rules.yaml` and pass --set-file prometheusRule.rules=rules.yaml, or set prometheusRule.slos=false." }}
  {{- end }}
  {{- range $part := list "self" "gates" "slos" }}
    {{- if get $.Values.prometheusRule $part }}
      {{- $_ := set $files $part ($.Files.Get (printf "files/rules-%s.yaml" $part)) }}
    {{- end }}
  {{- end }}
{{- end }}
{{- range $part, $text := $files }}
{{- /* The operator rejects a resource that does not fit into a ConfigMap, so large rule files are split. */}}
{{- $maxBytes := 150000 }}
{{- $chunks := list }}
{{- $chunk := list }}
{{- $chunkBytes := 0 }}
{{- range $group := required "prometheusRule.rules must be a Prometheus rule file, with `groups`" (fromYaml $text).groups }}
  {{- $groupBytes := len (toRawJson $group) }}
  {{- if and $chunk (gt (add $chunkBytes $groupBytes) $maxBytes) }}
    {{- $chunks = append $chunks $chunk }}
    {{- $chunk = list }}
    {{- $chunkBytes = 0 }}
  {{- end }}
  {{- $chunk = append $chunk $group }}
  {{- $chunkBytes = add $chunkBytes $groupBytes }}
{{- end }}
{{- range $index, $groups := append $chunks $chunk }}
{{- $suffix := ternary $part (printf "%s-%d" $part (add1 $index)) (eq $index 0) }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "burnwarden.metadata" (dict "root" $ "suffix" $suffix "labels" $.Values.prometheusRule.labels) }}
spec:
  groups:
    {{- toYaml $groups | nindent 4 }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
