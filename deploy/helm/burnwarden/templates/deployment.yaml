{{- $folders := list }}
{{- range $kind := list "runbooks" "slos" "drills" }}
{{- if or (get $.Values $kind).files (get $.Values $kind).configMaps }}{{ $folders = append $folders $kind }}{{ end }}
{{- end -}}
apiVersion: apps/v1
kind: Deployment
{{ include "burnwarden.metadata" (dict "root" .) }}
spec:
  replicas: {{ .Values.replicas }}
  # A new version, or a configuration that does not load, never takes a working replica's place before it is ready.
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      {{- include "burnwarden.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "burnwarden.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      annotations:
        {{- /* Only the keys that the service cannot reload: RESTART_KEYS in config/reload.py. */}}
        {{- $config := include "burnwarden.config" . | fromYaml }}
        {{- $restartValues := pick $config "listen" "database_pool_size" "log_level" "dry_run" "cluster" "kubernetes" "prometheus" "alertmanager" "jobs" }}
        {{- range $key := list "nodes.pool_label" "outbox.lease" "budgets.admission" "budgets.sync_every" "budgets.trust_cache_for" "drills.admission_probe" "retention.every" "runbooks.reload_every" }}
        {{- $path := splitList "." $key }}
        {{- $_ := set $restartValues $key (get (get $config (first $path) | default dict) (last $path)) }}
        {{- end }}
        checksum/config: {{ toJson $restartValues | sha256sum | quote }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      serviceAccountName: {{ include "burnwarden.serviceAccount" . }}
      automountServiceAccountToken: true
      # Service links would set BURNWARDEN_PORT and the like, which read as settings.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 45
      securityContext:
        {{- toYaml .Values.podSecurityContext | nindent 8 }}
      {{- range $key := list "imagePullSecrets" "nodeSelector" "tolerations" "priorityClassName" }}
      {{- with get $.Values $key }}
      {{ $key }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions:
                  {{- range .Values.gpuNodeLabels }}
                  {{- if hasSuffix ".present" . }}
                  - {key: {{ quote . }}, operator: NotIn, values: ["true"]}
                  {{- else }}
                  - {key: {{ quote . }}, operator: DoesNotExist}
                  {{- end }}
                  {{- end }}
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            {{- range $key, $weight := dict "kubernetes.io/hostname" 100 "topology.kubernetes.io/zone" 50 }}
            - weight: {{ $weight }}
              podAffinityTerm:
                topologyKey: {{ $key }}
                labelSelector:
                  matchLabels:
                    {{- include "burnwarden.selector" $ | nindent 20 }}
            {{- end }}
      containers:
        - name: burnwarden
          {{- with .Values.image }}
          image: "{{ .repository }}:{{ .tag | default $.Chart.AppVersion }}{{ with .digest }}@{{ . }}{{ end }}"
          imagePullPolicy: {{ .pullPolicy }}
          {{- end }}
          args: [serve]
          env:
            # In the environment, so that `kubectl exec ... -- burnwarden status` finds the service and a token.
            - {name: BURNWARDEN_CONFIG, value: /etc/burnwarden/config/burnwarden.yaml}
            {{- with .Values.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: http, containerPort: {{ regexFind "[0-9]+$" .Values.config.listen }}}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 300  # room for a migration
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 10
            failureThreshold: 6  # a replica that is busy with a storm must not be killed for it
          lifecycle:
            preStop:
              exec:
                command: [sleep, "5"]  # until the Service has stopped sending webhooks here
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          volumeMounts:
            {{- range concat (list "config" "database" "secrets") $folders }}
            - {name: {{ . }}, mountPath: /etc/burnwarden/{{ . }}, readOnly: true}
            {{- end }}
            - {name: state, mountPath: /var/lib/burnwarden}
            - {name: tmp, mountPath: /tmp}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: config
          configMap: {name: {{ include "burnwarden.name" . }}}
        - name: database
          secret:
            secretName: {{ .Values.database.existingSecret | quote }}
            defaultMode: 288  # 0440
            items:
              - {key: {{ .Values.database.key | quote }}, path: url}
        - name: secrets
          projected:
            defaultMode: 288
            sources:
              {{- range .Values.existingSecrets }}
              - secret: {name: {{ quote . }}}
              {{- end }}
        {{- range $kind := $folders }}
        - name: {{ $kind }}
          projected:
            sources:
              {{- if (get $.Values $kind).files }}
              - configMap: {name: {{ include "burnwarden.name" $ }}-{{ $kind }}}
              {{- end }}
              {{- range (get $.Values $kind).configMaps }}
              - configMap: {name: {{ quote . }}}
              {{- end }}
        {{- end }}
        - name: state
          emptyDir: {sizeLimit: 64Mi}
        - name: tmp
          emptyDir: {sizeLimit: 64Mi}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
