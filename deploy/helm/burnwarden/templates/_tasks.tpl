{{/* `tasks:` with the entries of config.tasks, followed by the chart's enabled templates. */}}
{{- define "burnwarden.tasks" -}}
{{- $values := .Values.tasks -}}
{{- $tasks := .Values.config.tasks | default list -}}
{{- range $name, $key := dict "collect-logs" "collectLogs" "gpu-reset" "gpuReset" "reboot" "reboot" "load-test" "loadTest" -}}
  {{- $template := get $values $key -}}
  {{- if $template.enabled -}}
    {{- range $tasks -}}
      {{- if eq .name $name }}{{ fail (printf "config.tasks also defines %s; set tasks.%s.enabled to false" $name $key) }}{{ end -}}
    {{- end -}}
    {{- $script := print ($.Files.Get "files/tasks/common.sh") "\n" ($.Files.Get (printf "files/tasks/%s.sh" $name)) -}}
    {{- $container := dict "name" $name "image" $values.image "command" (list "/bin/sh" "-c" $script) "securityContext" (dict "privileged" true) -}}
    {{- $spec := dict "containers" (list $container) "imagePullSecrets" $values.imagePullSecrets -}}
    {{- $task := dict "name" $name "type" "kubernetes_job" "namespace" $values.namespace "timeout" $template.timeout "pod" (dict "spec" $spec) -}}
    {{- $environment := dict -}}
    {{- if eq $name "load-test" -}}
      {{- $_ := set $container "image" $template.image -}}
      {{- $environment = dict "LEVEL" $template.level -}}
      {{- with $template.runtimeClassName }}{{ $_ := set $spec "runtimeClassName" . }}{{ end -}}
      {{- if $template.gpuResource -}}
        {{- $_ := set $container "resources" (dict "limits" (dict $template.gpuResource "$gpu_count")) -}}
        {{- $_ := set $container "securityContext" (dict "capabilities" (dict "add" (list "SYS_ADMIN"))) -}}
      {{- else -}}
        {{- $_ := set $environment "NVIDIA_VISIBLE_DEVICES" "all" -}}
      {{- end -}}
    {{- else if eq $name "reboot" -}}
      {{- $_ := set $spec "hostPID" true -}}
    {{- else -}}
      {{- $environment = dict "HOST_ROOT" "/host" "DRIVER_ROOT" $values.driverRoot -}}
      {{- $_ := set $spec "volumes" (list (dict "name" "host" "hostPath" (dict "path" "/"))) -}}
      {{- $_ := set $container "volumeMounts" (list (dict "name" "host" "mountPath" "/host" "mountPropagation" "HostToContainer")) -}}
      {{- with $template.directory }}{{ $_ := set $environment "REPORT_DIRECTORY" . }}{{ end -}}
      {{- with $template.nodeLabels }}{{ $_ := set $task "node_labels" . }}{{ end -}}
    {{- end -}}
    {{- $variables := list -}}
    {{- range $variable, $value := $environment -}}
      {{- $variables = append $variables (dict "name" $variable "value" (toString $value)) -}}
    {{- end -}}
    {{- $_ := set $container "env" $variables -}}
    {{- $tasks = append $tasks $task -}}
  {{- end -}}
{{- end -}}
{{- dict "tasks" $tasks | toJson -}}
{{- end -}}
