{{- if .Values.serviceAccount.create -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "burnwarden.serviceAccount" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "burnwarden.labels" . | nindent 4 }}
  {{- with .Values.serviceAccount.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}

{{- if .Values.rbac.create }}
{{- $armed := not .Values.dryRun }}
{{- $jobs := dig "jobs" "watch" true .Values.config }}
{{- $watchesPods := or $jobs (dig "kubernetes" "exporter_pods" true .Values.config) }}

{{- $cluster := list
  (dict "apiGroups" (list "") "resources" (list "nodes") "verbs" (concat (list "get" "list" "watch") ($armed | ternary (list "patch") list)))
  (dict "apiGroups" (list "") "resources" (list "pods") "verbs" (empty $watchesPods | ternary (list "list") (list "list" "watch")))
  (dict "apiGroups" (list "resource.k8s.io") "resources" (list "resourceslices") "verbs" (list "list" "watch"))
  (dict "apiGroups" (list "resource.k8s.io") "resources" (list "resourceclaims") "verbs" (list "list"))
}}
{{- range $group, $resources := .Values.rbac.ownerKinds }}
{{- if $resources }}
{{- $cluster = append $cluster (dict "apiGroups" (list $group) "resources" $resources "verbs" (list "get")) }}
{{- end }}
{{- end }}
{{- range $group, $resources := .Values.rbac.watchedKinds }}
{{- if and $jobs $resources }}
{{- $cluster = append $cluster (dict "apiGroups" (list $group) "resources" $resources "verbs" (list "list" "watch")) }}
{{- end }}
{{- end }}
{{- if and $armed .Values.rbac.drain }}
{{- $cluster = append $cluster (dict "apiGroups" (list "") "resources" (list "pods/eviction") "verbs" (list "create")) }}
{{- if .Values.rbac.checkpoints }}
{{- $cluster = append $cluster (dict "apiGroups" (list "") "resources" (list "pods") "verbs" (list "patch")) }}
{{- end }}
{{- end }}
{{- include "burnwarden.grant" (dict "root" . "suffix" "nodes" "rules" $cluster) }}

{{- if $armed }}
{{- /* A node's Events are kept in the namespace `default`. */}}
{{- $events := list (dict "apiGroups" (list "") "resources" (list "events") "verbs" (list "create")) }}
{{- include "burnwarden.grant" (dict "root" . "suffix" "events" "namespace" "default" "rules" $events) }}
{{- end }}

{{- if and $armed .Values.admissionPolicy.enabled }}
{{- /* RBAC cannot limit `create` to a name. */}}
{{- $freezes := list
  (dict "apiGroups" (list "") "resources" (list "configmaps") "verbs" (list "create"))
  (dict "apiGroups" (list "") "resources" (list "configmaps") "resourceNames" (list "burnwarden-freezes") "verbs" (list "get" "update"))
}}
{{- include "burnwarden.grant" (dict "root" . "suffix" "freezes" "namespace" .Release.Namespace "rules" $freezes) }}
{{- end }}
{{- end }}
