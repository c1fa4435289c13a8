{{- with .Values.ingress }}
{{- if .enabled -}}
apiVersion: networking.k8s.io/v1
kind: Ingress
{{ include "burnwarden.metadata" (dict "root" $ "annotations" .annotations) }}
spec:
  {{- with .className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- if .tlsSecret }}
  tls:
    - {hosts: [{{ quote .host }}], secretName: {{ quote .tlsSecret }}}
  {{- end }}
  rules:
    - host: {{ required "ingress.host is needed when ingress.enabled is true" .host | quote }}
      http:
        paths:
          {{- $service := include "burnwarden.name" $ }}
          - {path: /, pathType: Exact, backend: {service: {name: {{ $service }}, port: {name: http}}}}
          {{- /* An allowlist, because /metrics needs no token and an Ingress cannot exclude a path. */}}
          {{- $api := list "api" "webhooks" "healthz" "readyz" "openapi.json" "openapi.yaml" }}
          {{- $session := list "login" "logout" "static" }}
          {{- $pages := list "actions" "audit" "budgets" "controls" "drill-runs" "drills" "fleet" "freeze-overrides" "incidents" "maintenance" "nodes" "rollouts" "scopes" "scorecard" }}
          {{- range concat $api $session $pages }}
          - {path: /{{ . }}, pathType: Prefix, backend: {service: {name: {{ $service }}, port: {name: http}}}}
          {{- end }}
{{- end }}
{{- end }}
