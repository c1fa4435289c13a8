"""SLO files in each format."""

OPENSLO = """\
apiVersion: openslo/v1
kind: DataSource
metadata: {name: main}
spec:
  type: Prometheus
  connectionDetails: {url: "http://prometheus:9090"}
---
apiVersion: openslo/v1
kind: SLI
metadata: {name: pulls}
spec:
  ratioMetric:
    counter: true
    good:
      metricSource:
        metricSourceRef: main
        spec:
          query: sum(pulls_total{result="ok"})
    total:
      metricSource:
        type: Prometheus
        spec:
          query: sum(pulls_total)
---
apiVersion: openslo/v1
kind: SLO
metadata:
  name: image-pulls
  displayName: Téléchargements
  labels:
    team: [registry]
  annotations:
    burnwarden/scope: images
spec:
  service: Image registry
  indicatorRef: pulls
  timeWindow:
    - duration: 4w
      isRolling: true
  budgetingMethod: Occurrences
  objectives:
    - target: 0.999
"""

THRESHOLD = """\
apiVersion: openslo/v1
kind: SLO
metadata: {name: start}
spec:
  service: launcher
  indicator:
    metadata: {name: start}
    spec:
      thresholdMetric:
        metricSource: {type: prometheus, spec: {query: start_seconds}}
  timeWindow:
    - duration: 1M
      isRolling: false
      calendar: {startTime: 2024-01-31 00:00:00, timeZone: Europe/Paris}
  budgetingMethod: Occurrences
  objectives:
    - {displayName: High priority, op: lte, value: 5, targetPercent: 99.9}
    - {op: lt, value: 60, target: 0.95}
"""

ALPHA = """\
apiVersion: openslo/v1alpha
kind: SLO
metadata: {name: reads}
spec:
  service: store
  budgetingMethod: Occurrences
  timeWindows: [{count: 14, unit: Day}]
  objectives:
    - target: 0.99
      ratioMetrics:
        good: {source: prometheus, queryType: promql, query: 'sum(rate(reads_total{ok="1"}[{{.window}}]))'}
        total: {source: prometheus, queryType: promql, query: 'sum(rate(reads_total[{{.window}}]))'}
"""

SLOTH = """\
version: prometheus/v1
service: store
labels: {owner: storage, tier: 1}
slos:
  - name: writes
    objective: 99.9
    sli:
      events:
        error_query: sum(rate(writes_total{code=~"5.."}[{{ .window }}]))  # server errors
        total_query: |
          sum(  # every write
            rate(writes_total[{{.window}}])
          )
    alerting:
      name: StoreWritesFailing
      annotations: {summary: "{{ $labels.sloth_service }} is failing"}
      page_alert: {labels: {severity: wake}}
  - name: cache
    objective: 95
    sli:
      raw:
        error_ratio_query: avg_over_time(miss_ratio[{{.window}}])
    alerting:
      page_alert: {disable: true}
"""

SLOTH_RESOURCE = """\
apiVersion: sloth.slok.dev/v1
kind: PrometheusServiceLevel
metadata: {name: store, namespace: monitoring}
spec:
  service: store
  labels: {owner: storage, tier: "1"}
  slos:
    - name: writes
      objective: 99.9
      sli:
        events:
          errorQuery: sum(rate(writes_total{code=~"5.."}[{{ .window }}]))
          totalQuery: sum(rate(writes_total[{{.window}}]))
      alerting:
        name: StoreWritesFailing
        annotations: {summary: "{{ $labels.sloth_service }} is failing"}
        pageAlert: {labels: {severity: wake}}
"""

PYRRA = """\
apiVersion: pyrra.dev/v1alpha1
kind: ServiceLevelObjective
metadata:
  name: dataset-reads
  namespace: storage
  labels: {pyrra.dev/team: storage, role: alert-rules}
  annotations: {pyrra.dev/runbook: "https://wiki.example/reads"}
spec:
  target: "99.5"
  window: 4w
  indicator:
    ratio:
      errors: {metric: 'dataset_reads{result="error"}'}
      total: {metric: dataset_reads}
      grouping: [bucket]
"""

SLOTH_GROUPED = """\
version: prometheus/v1
service: scheduler
slos:
  - name: admissions
    objective: 99
    sli:
      events:
        error_query: sum by (queue) (rate(admissions_total{result="error"}[{{.window}}]))
        total_query: sum by (queue) (rate(admissions_total[{{.window}}]))
    alerting:
      name: admissions-failing
"""

ALL = (OPENSLO, THRESHOLD, ALPHA, SLOTH, SLOTH_RESOURCE, PYRRA, SLOTH_GROUPED)
