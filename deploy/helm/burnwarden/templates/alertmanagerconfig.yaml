{{- with .Values.alertmanagerConfig }}
{{- if .enabled }}
{{- /* By default the operator adds namespace="THIS ONE" to the route, and no GPU or node alert would arrive. */}}
{{- if .checkMatcherStrategy }}
{{- $found := (lookup "monitoring.coreos.com/v1" "Alertmanager" "" "").items | default list }}
{{- $open := false }}
{{- range $found }}
{{- $strategy := dig "spec" "alertmanagerConfigMatcherStrategy" "type" "OnNamespace" . }}
{{- $beside := and (eq $strategy "OnNamespaceExceptForAlertmanagerNamespace") (eq .metadata.namespace $.Release.Namespace) }}
{{- if or (eq $strategy "None") $beside }}{{ $open = true }}{{ end }}
{{- end }}
{{- if and $found (not $open) }}
{{- fail (printf "The Prometheus Operator would send Burnwarden only alerts with namespace=%q, so no GPU alert would arrive. Set alertmanagerConfigMatcherStrategy.type on your Alertmanager to None, or to OnNamespaceExceptForAlertmanagerNamespace with this chart in its namespace; or leave alertmanagerConfig off and add the route to Alertmanager's own configuration." $.Release.Namespace) }}
{{- end }}
{{- end }}

{{- $credentials := dict "name" .token.existingSecret "key" .token.key }}
{{- $webhook := dict
  "url" (printf "%s/webhooks/alertmanager" (include "burnwarden.url" $))
  "sendResolved" true
  "httpConfig" (dict "authorization" (dict "type" "Bearer" "credentials" $credentials))
}}
{{- $burnwarden := dict "name" "burnwarden" "webhookConfigs" (list $webhook) }}
{{- $timing := pick . "groupBy" "groupWait" "groupInterval" "repeatInterval" }}
{{- $drill := dict "name" "burnwarden_drill" "value" ".+" "matchType" "=~" }}
{{- $real := dict "name" "burnwarden_drill" "value" ".+" "matchType" "!~" }}
{{- $own := dict "name" "burnwarden_self" "value" "true" "matchType" "=" }}
{{- $notOwn := dict "name" "burnwarden_self" "value" "true" "matchType" "!=" }}
{{- $forwarded := dict "name" "burnwarden_notification" "value" ".+" "matchType" "=~" }}
{{- $notForwarded := dict "name" "burnwarden_notification" "value" ".+" "matchType" "!~" }}
{{- $notInhibitor := dict "name" "alertname" "value" "InfoInhibitor" "matchType" "!=" }}

{{- /* An object has one route. One that matched all three would hide Burnwarden's own alerts from the root receiver. */}}
{{- $routes := dict
  "alerts" (dict "receiver" $burnwarden "timing" $timing "matchers" (concat (list $real $notOwn $notForwarded $notInhibitor) .matchers))
  "drills" (dict "receiver" $burnwarden "timing" $timing "matchers" (list $drill))
}}
{{- with .selfReceiver }}
{{- $people := merge (dict "name" "people") . }}
{{- $_ := set $routes "self" (dict "receiver" $people "timing" (dict "groupBy" (list "alertname")) "matchers" (list $real $own)) }}
{{- end }}
{{- with .pageReceiver }}
{{- $pageTiming := dict "groupBy" (list "alertname") "groupWait" "0s" }}
{{- $_ := set $routes "pages" (dict "receiver" (merge (dict "name" "pages") .) "timing" $pageTiming "matchers" (list $forwarded)) }}
{{- end }}
{{- range $suffix, $route := $routes }}
---
apiVersion: monitoring.coreos.com/v1alpha1
kind: AlertmanagerConfig
{{ include "burnwarden.metadata" (dict "root" $ "suffix" $suffix "labels" $.Values.alertmanagerConfig.labels) }}
spec:
  route:
    receiver: {{ $route.receiver.name }}
    {{- toYaml $route.timing | nindent 4 }}
    matchers:
      {{- range $route.matchers }}
      - {{ toJson . }}{{/* some YAML readers choke on a bare = */}}
      {{- end }}
  receivers:
    {{- list $route.receiver | toYaml | nindent 4 }}
{{- end }}
{{- end }}
{{- end }}
