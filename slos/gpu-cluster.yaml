# The SLOs of a GPU training cluster. To change a target, set `slos.targets` in the configuration; to change
# more, copy the SLO into your own folder. Burnwarden leaves drills' synthetic series out of these queries.
---
apiVersion: openslo/v1
kind: Service
metadata:
  name: cluster
spec:
  description: The GPU nodes and the fabric between them.
---
apiVersion: openslo/v1
kind: Service
metadata:
  name: training-platform
spec:
  description: What schedules, runs and checkpoints training jobs.
---
apiVersion: openslo/v1
kind: SLO
metadata:
  name: gpu-allocatable
  displayName: GPUs in service
  annotations:
    burnwarden/budget: capacity
    burnwarden/owner: capacity
    burnwarden/scope: cluster
    burnwarden/consequence: page
    burnwarden/unit: GPU-minutes
    burnwarden/spent-by: cordons
    burnwarden/below-target-alert: GpuAllocatableBelowSLO
    burnwarden/min-bad-events: "10"
spec:
  description: >-
    GPUs on ready, schedulable nodes, out of the GPUs owned. Nodes under planned work are left out, and a
    drill's cordon spends nothing.
  service: cluster
  budgetingMethod: Occurrences
  timeWindow:
    - duration: 28d
      isRolling: true
  objectives:
    - target: 0.98
  indicator:
    metadata:
      name: gpu-allocatable
    spec:
      ratioMetric:
        counter: false
        good:
          metricSource:
            type: Prometheus
            spec:
              query: |
                sum(
                  (
                    max by (node) (burnwarden_node_allocatable_gpus)
                    or max by (node) (kube_node_status_allocatable{resource="nvidia_com_gpu"})
                  )
                  and (
                    max by (node) (burnwarden_node_ready)
                    or max by (node) (kube_node_status_condition{condition="Ready", status="true"})
                  ) == 1
                  unless (
                    (
                      max by (node) (burnwarden_node_schedulable)
                      or 1 - max by (node) (kube_node_spec_unschedulable)
                    ) == 0
                    unless on (node) burnwarden_node_drilling == 1
                  )
                  unless on (node) burnwarden_node_planned == 1
                )
        total:
          metricSource:
            type: Prometheus
            spec:
              query: |
                sum(
                  (
                    max by (node) (burnwarden_node_gpus) > 0
                    # A node whose GPUs vanish keeps its count for a day, unless the node itself is gone.
                    or max by (node) (
                      max_over_time(kube_node_status_capacity{resource="nvidia_com_gpu"}[1h])
                      or max by (node) (max_over_time(kube_node_status_capacity{resource="nvidia_com_gpu"}[1d:1h]))
                    ) > 0 and on (node) kube_node_status_condition{condition="Ready"}
                  )
                  unless on (node) burnwarden_node_planned == 1
                )
---
apiVersion: openslo/v1
kind: SLO
metadata:
  name: node-readiness
  displayName: GPU nodes ready
  annotations:
    burnwarden/budget: reliability
    burnwarden/owner: reliability
    burnwarden/scope: cluster
    burnwarden/consequence: freeze
    burnwarden/unit: node-minutes
    burnwarden/min-bad-events: "10"
spec:
  description: >-
    Ready GPU nodes, out of all GPU nodes. Nodes under planned work are left out.
  service: cluster
  budgetingMethod: Occurrences
  timeWindow:
    - duration: 28d
      isRolling: true
  objectives:
    - target: 0.99
  indicator:
    metadata:
      name: node-readiness
    spec:
      ratioMetric:
        counter: false
        good:
          metricSource:
            type: Prometheus
            spec:
              query: |
                count(
                  (
                    max by (node) (burnwarden_node_gpus) > 0
                    # A node whose GPUs vanish keeps its count for a day, unless the node itself is gone.
                    or max by (node) (
                      max_over_time(kube_node_status_capacity{resource="nvidia_com_gpu"}[1h])
                      or max by (node) (max_over_time(kube_node_status_capacity{resource="nvidia_com_gpu"}[1d:1h]))
                    ) > 0 and on (node) kube_node_status_condition{condition="Ready"}
                  )
                  unless on (node) burnwarden_node_planned == 1
                  and (
                    max by (node) (burnwarden_node_ready)
                    or max by (node) (kube_node_status_condition{condition="Ready", status="true"})
                  ) == 1
                )
        total:
          metricSource:
            type: Prometheus
            spec:
              query: |
                count(
                  (
                    max by (node) (burnwarden_node_gpus) > 0
                    # A node whose GPUs vanish keeps its count for a day, unless the node itself is gone.
                    or max by (node) (
                      max_over_time(kube_node_status_capacity{resource="nvidia_com_gpu"}[1h])
                      or max by (node) (max_over_time(kube_node_status_capacity{resource="nvidia_com_gpu"}[1d:1h]))
                    ) > 0 and on (node) kube_node_status_condition{condition="Ready"}
                  )
                  unless on (node) burnwarden_node_planned == 1
                )
---
apiVersion: openslo/v1
kind: SLO
metadata:
  name: fabric-health
  displayName: Fabric free of errors
  annotations:
    burnwarden/budget: reliability
    burnwarden/owner: reliability
    burnwarden/scope: cluster
    burnwarden/consequence: freeze
    burnwarden/unit: link-minutes
    burnwarden/min-bad-events: "10"
spec:
  description: >-
    GPUs with no new NVLink error and InfiniBand ports with no new error in five minutes, out of those
    observed. GPUs without error counters and ports without a link are left out, and planned work spends
    nothing.
  service: cluster
  budgetingMethod: Occurrences
  timeWindow:
    - duration: 28d
      isRolling: true
  objectives:
    - target: 0.999
  indicator:
    metadata:
      name: fabric-health
    spec:
      ratioMetric:
        counter: false
        bad:
          metricSource:
            type: Prometheus
            spec:
              query: |
                count(
                  label_replace(label_replace(label_join(
                    increased($gpu_nvlink_corrected_errors, 5m) or increased($gpu_nvlink_recoveries, 5m)
                    or group by (node, instance, device, port) (
                      increase(node_infiniband_link_downed_total[5m]) > 0
                      or increase(node_infiniband_link_error_recovery_total[5m]) > 0
                      or increase(node_infiniband_symbol_error_total[5m]) > 0
                      or increase(node_infiniband_port_errors_received_total[5m]) > 0
                    )
                  , "names", " ", "node", "hostname", "instance"), "host", "$1", "names", " *([^ .:]+).*")
                  , "alias", "$1", "names", " *([^ ]+?)(:[0-9]+)?( .*)?")
                  # By the first name that a series has, without its domain or port. An error shows for five minutes.
                  unless on (host) label_replace(
                    max_over_time(burnwarden_node_planned[5m]) == 1, "host", "$1", "node", "([^.]+).*"
                  )
                  unless on (alias) max_over_time(burnwarden_planned_alias[5m]) == 1
                )
        total:
          metricSource:
            type: Prometheus
            spec:
              query: |
                count(
                  $gpu_nvlink_corrected_errors or $gpu_nvlink_recoveries
                  or group by (node, instance, device, port) (
                    node_infiniband_state_id == 4 or increase(node_infiniband_link_downed_total[5m]) > 0
                  )
                )
---
apiVersion: openslo/v1
kind: SLO
metadata:
  name: thermal-headroom
  displayName: GPUs with thermal headroom
  annotations:
    burnwarden/budget: reliability
    burnwarden/owner: reliability
    burnwarden/scope: cluster
    burnwarden/consequence: page
    burnwarden/unit: GPU-minutes
    burnwarden/min-bad-events: "10"
spec:
  description: >-
    GPUs at least 5 °C under their slowdown point, out of those with both readings. While no GPU exports its
    slowdown point, as on a stock exporter, it is taken as 89 °C. An AMD GPU's is taken as 100 °C.
  service: cluster
  budgetingMethod: Occurrences
  timeWindow:
    - duration: 28d
      isRolling: true
  objectives:
    - target: 0.999
  indicator:
    metadata:
      name: thermal-headroom
    spec:
      ratioMetric:
        counter: false
        bad:
          metricSource:
            type: Prometheus
            spec:
              query: |
                count(
                  (
                    $gpu_slowdown_temperature
                    or 0 * $amd_temperature + 100
                    or 0 * $nvidia_temperature + 89 unless on () $gpu_slowdown_temperature
                  ) - $gpu_temperature < 5
                )
        total:
          metricSource:
            type: Prometheus
            spec:
              query: |
                count(
                  (
                    $gpu_slowdown_temperature
                    or 0 * $amd_temperature + 100
                    or 0 * $nvidia_temperature + 89 unless on () $gpu_slowdown_temperature
                  ) - $gpu_temperature
                )
---
apiVersion: openslo/v1
kind: SLO
metadata:
  name: job-success
  displayName: Jobs not ended by the platform
  annotations:
    burnwarden/budget: reliability
    burnwarden/owner: reliability
    burnwarden/scope: training-platform
    burnwarden/consequence: freeze
    burnwarden/unit: jobs
    burnwarden/ledger: jobs
    burnwarden/page-alert: TrainingJobSuccessFastBurn
spec:
  description: >-
    Jobs that the platform did not end, out of all jobs ended. A user's own error spends nothing. Every
    replica exports the same totals, so their maximum is taken.
  service: training-platform
  budgetingMethod: Occurrences
  timeWindow:
    - duration: 28d
      isRolling: true
  objectives:
    - target: 0.99
  indicator:
    metadata:
      name: job-success
    spec:
      ratioMetric:
        counter: true
        bad:
          metricSource:
            type: Prometheus
            spec:
              query: sum(max by (cause) (increase(job_terminations_total{cause="infra"}[{{.window}}])))
        total:
          metricSource:
            type: Prometheus
            spec:
              query: sum(max by (cause) (increase(job_terminations_total[{{.window}}])))
---
apiVersion: openslo/v1
kind: SLO
metadata:
  name: checkpoint-success
  displayName: Checkpoints that became durable
  annotations:
    burnwarden/budget: reliability
    burnwarden/owner: reliability
    burnwarden/scope: training-platform
    burnwarden/consequence: freeze
    burnwarden/unit: writes
    burnwarden/intermittent: "true"
    burnwarden/in-flight: 30m
    burnwarden/min-bad-events: "3"
    burnwarden/page-alert: CheckpointSuccessLow
spec:
  description: >-
    Writes that became durable, out of those finished. A write has failed once its writer starts the next,
    or after 30 minutes.
  service: training-platform
  budgetingMethod: Occurrences
  timeWindow:
    - duration: 28d
      isRolling: true
  objectives:
    - target: 0.999
  indicator:
    metadata:
      name: checkpoint-success
    spec:
      ratioMetric:
        counter: true
        good:
          metricSource:
            type: Prometheus
            spec:
              query: sum(increase(checkpoint_write_success_total[{{.window}}]))
        total:
          metricSource:
            type: Prometheus
            spec:
              query: sum(increase(checkpoint_write_attempt_total[{{.window}}]))
---
apiVersion: openslo/v1
kind: SLO
metadata:
  name: queue-wait
  displayName: Workloads admitted in about ten minutes
  annotations:
    burnwarden/budget: capacity
    burnwarden/owner: capacity
    burnwarden/scope: training-platform
    burnwarden/consequence: ticket
    burnwarden/unit: workloads
    burnwarden/intermittent: "true"
    burnwarden/ticket-alert: SchedulerQueueWaitHigh
spec:
  description: >-
    Workloads that Kueue admitted within 640 seconds, its nearest bucket, out of those admitted.
  service: training-platform
  budgetingMethod: Occurrences
  timeWindow:
    - duration: 28d
      isRolling: true
  objectives:
    - target: 0.95
  indicator:
    metadata:
      name: queue-wait
    spec:
      ratioMetric:
        counter: true
        good:
          metricSource:
            type: Prometheus
            spec:
              query: sum(increase(kueue_admission_wait_time_seconds_bucket{le=~"640|640.0"}[{{.window}}]))
        total:
          metricSource:
            type: Prometheus
            spec:
              query: sum(increase(kueue_admission_wait_time_seconds_count[{{.window}}]))
---
apiVersion: openslo/v1
kind: SLO
metadata:
  name: mfu
  displayName: Jobs at their usual MFU
  annotations:
    burnwarden/budget: efficiency
    burnwarden/owner: efficiency
    burnwarden/scope: training-platform
    burnwarden/consequence: ticket
    burnwarden/unit: job-minutes
    burnwarden/intermittent: "true"
    burnwarden/ticket-alert: MfuRegression
    burnwarden/min-bad-events: "10"
spec:
  description: >-
    Jobs whose MFU is at least 90% of their own median over the last day, out of those old enough to have
    one.
  service: training-platform
  budgetingMethod: Occurrences
  timeWindow:
    - duration: 28d
      isRolling: true
  objectives:
    - target: 0.95
  indicator:
    metadata:
      name: mfu
    spec:
      ratioMetric:
        counter: false
        bad:
          metricSource:
            type: Prometheus
            spec:
              query: |
                count(
                  sum by (namespace, job, exported_job, training_job) (
                    rate(training_realized_flops_total[30m]) and training_peak_flops
                  ) / sum by (namespace, job, exported_job, training_job) (
                    training_peak_flops > 0 and training_realized_flops_total
                  )
                  < 0.9 * quantile_over_time(0.5, (
                    sum by (namespace, job, exported_job, training_job) (
                      rate(training_realized_flops_total[30m]) and training_peak_flops
                    ) / sum by (namespace, job, exported_job, training_job) (
                      training_peak_flops > 0 and training_realized_flops_total
                    )
                  )[1d:10m] offset 30m)
                )
        total:
          metricSource:
            type: Prometheus
            spec:
              query: |
                count(
                  sum by (namespace, job, exported_job, training_job) (
                    rate(training_realized_flops_total[30m]) and training_peak_flops
                  ) / sum by (namespace, job, exported_job, training_job) (
                    training_peak_flops > 0 and training_realized_flops_total
                  )
                  and quantile_over_time(0.5, (
                    sum by (namespace, job, exported_job, training_job) (
                      rate(training_realized_flops_total[30m]) and training_peak_flops
                    ) / sum by (namespace, job, exported_job, training_job) (
                      training_peak_flops > 0 and training_realized_flops_total
                    )
                  )[1d:10m] offset 30m)
                )
---
# A trend has no target, so it is an SLI without an SLO.
apiVersion: openslo/v1
kind: SLI
metadata:
  name: infra-failure-rate
  displayName: Platform-caused job ends per 1,000 GPU-hours
  annotations:
    burnwarden/budget: reliability
    burnwarden/owner: reliability
    burnwarden/scope: training-platform
    burnwarden/consequence: none
    burnwarden/record: slo:infra_failures:per_1000_gpu_hours
spec:
  description: Jobs ended by the platform, for each 1,000 GPU-hours of work in the last day.
  ratioMetric:
    counter: true
    bad:
      metricSource:
        type: Prometheus
        spec:
          query: |
            # Interruptions count each failed run, also of a job that then succeeded.
            sum(max by (cause) (increase(job_interruptions_total{cause="infra"}[{{.window}}])))
            or sum(max by (cause) (increase(job_terminations_total{cause="infra"}[{{.window}}])))
    total:
      metricSource:
        type: Prometheus
        spec:
          query: max(increase(gpu_busy_seconds_total[{{.window}}])) / 3600 / 1000
