{{- $resourcesByTemplate := dict
  "nvsentinel-reboot" (list "janitor.dgxc.nvidia.com" "rebootnodes" false)
  "nvsentinel-gpu-reset" (list "janitor.dgxc.nvidia.com" "gpuresets" false)
  "self-node-remediation" (list "self-node-remediation.medik8s.io" "selfnoderemediations" true)
  "fence-agents-remediation" (list "fence-agents-remediation.medik8s.io" "fenceagentsremediations" true)
}}
{{- $verbs := list "create" "get" "list" "watch" "delete" }}
{{- /* The key is empty for the rules that apply to the whole cluster. */}}
{{- $rulesByNamespace := dict }}
{{- range (include "burnwarden.tasks" . | fromJson).tasks }}
  {{- $namespace := .namespace | default "" }}
  {{- $rules := list }}
  {{- if eq .type "kubernetes_job" }}
    {{- $namespace = required (printf "task %s needs a namespace" .name) $namespace }}
    {{- $rules = list
      (dict "apiGroups" (list "batch") "resources" (list "jobs") "verbs" $verbs)
      (dict "apiGroups" (list "") "resources" (list "pods") "verbs" (list "list" "watch"))
    }}
  {{- else if hasKey $resourcesByTemplate (.template | default "") }}
    {{- $resource := get $resourcesByTemplate .template }}
    {{- $namespace = index $resource 2 | ternary $namespace "" }}
    {{- $rules = list (dict "apiGroups" (list (index $resource 0)) "resources" (list (index $resource 1)) "verbs" $verbs) }}
  {{- end }}
  {{- if $rules }}
    {{- $_ := set $rulesByNamespace $namespace (concat (get $rulesByNamespace $namespace | default list) $rules | uniq) }}
  {{- end }}
{{- end }}
{{- range $group, $resources := .Values.tasks.customKinds }}
  {{- $rule := dict "apiGroups" (list $group) "resources" $resources "verbs" $verbs }}
  {{- $_ := set $rulesByNamespace "" (append (get $rulesByNamespace "" | default list) $rule) }}
{{- end }}

{{- if and .Values.tasks.createNamespace (hasKey $rulesByNamespace .Values.tasks.namespace) (ne .Values.tasks.namespace .Release.Namespace) }}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ .Values.tasks.namespace | quote }}
  labels:
    {{- include "burnwarden.labels" . | nindent 4 }}
    pod-security.kubernetes.io/enforce: privileged
{{- end }}

{{- if and .Values.rbac.create (not .Values.dryRun) }}
{{- range $namespace, $rules := $rulesByNamespace }}
{{- include "burnwarden.grant" (dict "root" $ "suffix" "tasks" "namespace" $namespace "rules" $rules) }}
{{- end }}
{{- end }}
