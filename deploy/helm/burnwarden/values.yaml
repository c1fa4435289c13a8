# Decide and record, but change no cluster and wake nobody. While this is true, the ServiceAccount can only read.
dryRun: true

# Build the image from the repository's Dockerfile, and push it to a registry of yours.
image:
  repository: burnwarden
  tag: ""  # by default the chart's appVersion
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

replicas: 2

# The Secret and key that hold postgresql://USER:PASSWORD@HOST/DATABASE.
database:
  existingSecret: burnwarden
  key: database-url

# Each key of these Secrets becomes the file /etc/burnwarden/secrets/KEY, for the `*_file` keys of `config`.
existingSecrets: [burnwarden]

# burnwarden.yaml. It is stored in a ConfigMap, so a secret is accepted only in its `*_file` form.
# The chart itself sets dry_run, state_dir, database_url_file, kubernetes.in_cluster and the folders below.
config:
  listen: 0.0.0.0:9810
  tokens:
    - {name: alertmanager, role: webhook, token_file: /etc/burnwarden/secrets/webhook-token}
    - {name: admin, role: admin, token_file: /etc/burnwarden/secrets/admin-token}
  # Single sign-on (docs/sign-in.md). The redirect URI is https://INGRESS_HOST/login/callback.
  # oidc:
  #   issuer: https://id.example.com
  #   client_id: burnwarden
  #   client_secret_file: /etc/burnwarden/secrets/oidc-client-secret
  #   roles: {admin: [sre-leads], operator: [sre], read: [ml-eng]}

# Your own files, beside the bundled ones: `files` maps a file name to its text, `configMaps` names existing ones.
runbooks:
  files: {}
  configMaps: []
slos:
  files: {}
  configMaps: []
drills:
  files: {}
  configMaps: []

# Templates for the four tasks that the bundled runbooks use. They run as privileged Jobs on the cordoned node.
# Other tasks go in config.tasks. The ServiceAccount gets the permissions that both need, once dryRun is false.
tasks:
  namespace: burnwarden-tasks  # separate, so that a Job cannot mount Burnwarden's Secrets
  createNamespace: true
  image: busybox:1.37  # needs sh, chroot and nsenter; the GPU tools are the node's own
  imagePullSecrets: []
  driverRoot: /run/nvidia/driver  # the host's root is used if this has no nvidia-smi
  collectLogs:
    enabled: false
    timeout: 10m
    directory: /var/log/burnwarden  # on the node
  gpuReset:
    enabled: false
    timeout: 15m
    # Set during the reset, so that the GPU Operator stops its own clients of the GPUs.
    nodeLabels:
      nvidia.com/gpu.deploy.device-plugin: "false"
      nvidia.com/gpu.deploy.dcgm: "false"
      nvidia.com/gpu.deploy.dcgm-exporter: "false"
      nvidia.com/gpu.deploy.dcgm-dra: "false"
      nvidia.com/gpu.deploy.dcgm-exporter-dra: "false"
      nvidia.com/gpu.deploy.gpu-feature-discovery: "false"
      nvidia.com/gpu.deploy.client: "false"
  reboot:
    enabled: false
    timeout: 30m
  loadTest:
    enabled: false
    timeout: 1h
    image: nvcr.io/nvidia/cloud-native/dcgm:4.7.0-ubuntu24.04
    level: 3  # of `dcgmi diag`
    gpuResource: nvidia.com/gpu  # with MIG, time-slicing or DRA, set "" and runtimeClassName
    runtimeClassName: ""
  # The resources that kubernetes_object tasks without a template create, by API group.
  customKinds: {}

rbac:
  create: true
  drain: true  # may evict pods; without it a drain fails, and a person is told
  checkpoints: true  # with drain: may patch pods, to annotate a job with a checkpoint request
  # May read these owners of a pod, by API group, to name the job that a node's fault affects.
  ownerKinds:
    apps: [replicasets, statefulsets]
    batch: [jobs]
    jobset.x-k8s.io: [jobsets]
    kubeflow.org: [mpijobs, pytorchjobs]
    ray.io: [rayclusters]
  # May watch these, to see how jobs end. Not granted with config.jobs.watch: false.
  watchedKinds:
    batch: [jobs]
    jobset.x-k8s.io: [jobsets]
    kubeflow.org: [mpijobs, pytorchjobs]
    kueue.x-k8s.io: [workloads]
serviceAccount:
  create: true
  name: ""
  annotations: {}

# Refuses changes to workloads in namespaces labelled burnwarden/scope=SCOPE while that scope is frozen.
# Needs Kubernetes 1.30, and is installed only once dryRun is false.
admissionPolicy:
  enabled: false

# The Prometheus Operator's objects. `labels` must match the operator's selectors: on kube-prometheus-stack,
# {release: ITS_RELEASE_NAME}.
serviceMonitor:
  enabled: false
  labels: {}
  interval: 15s
prometheusRule:
  enabled: false
  labels: {}
  self: true  # alerts on Burnwarden itself
  gates: true  # the alerts that the bundled runbooks answer
  slos: true  # recording rules and burn alerts of the bundled SLOs
  # Takes the place of all three, once you have changed the SLOs: --set-file prometheusRule.rules=rules.yaml,
  # with what `burnwarden rules` prints for your settings.
  rules: ""
alertmanagerConfig:
  enabled: false
  labels: {}
  token: {existingSecret: burnwarden, key: webhook-token}
  matchers: []  # narrows what is sent: [{name: cluster, value: prod-a, matchType: "="}]
  # Each node is its own group, so that its alert does not wait for groupInterval behind another node's.
  groupBy: [alertname, node, Hostname, hostname]
  groupWait: 0s
  groupInterval: 10s
  repeatInterval: 5m
  # Where Burnwarden's own alerts go, since they never pass through it: a receiver without its name, such as
  # {pagerdutyConfigs: [{routingKey: {name: burnwarden, key: pagerduty-key}}]}. If empty, your own routes get them.
  selfReceiver: {}
  # The receiver for the pages of an `alertmanager` destination, in the same form. If empty, your own routes get them.
  pageReceiver: {}
  # The install stops if every Alertmanager would confine this route to the release's namespace.
  checkMatcherStrategy: true

grafanaDashboard:
  enabled: false
  labels: {grafana_dashboard: "1"}
  annotations: {}

service:
  type: ClusterIP
  port: 9810
  annotations: {}

ingress:
  enabled: false
  className: ""
  host: ""
  tlsSecret: ""  # empty where TLS ends in front of the controller
  annotations: {}

networkPolicy:
  enabled: false
  # Who may connect: Alertmanager, Prometheus, the ingress controller and deploy pipelines.
  from:
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: monitoring}
  # Egress rules, to which DNS is added. If empty, egress is not limited.
  egress: []

podDisruptionBudget:
  enabled: true
  maxUnavailable: 1

# Burnwarden must not run on a node that it may drain. It avoids nodes that have one of these labels (a
# `.present` label only if it is "true"). Add a label if your GPU nodes have none of them.
gpuNodeLabels:
  - nvidia.com/gpu.present
  - nvidia.com/gpu.product
  - feature.node.kubernetes.io/pci-10de.present
  - feature.node.kubernetes.io/amd-gpu
  - amd.com/gpu.family
  - cloud.google.com/gke-accelerator
  - k8s.amazonaws.com/accelerator
  - karpenter.k8s.aws/instance-gpu-count
  - kubernetes.azure.com/accelerator
  - burnwarden/canary
nodeSelector: {}
tolerations: []
priorityClassName: ""

resources:
  requests: {cpu: 250m, memory: 384Mi}
  limits: {memory: 1Gi}

podLabels: {}
podAnnotations: {}
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
env: []  # such as HTTPS_PROXY
extraVolumes: []
extraVolumeMounts: []

fullnameOverride: ""  # of the objects; by default made from the release's name
