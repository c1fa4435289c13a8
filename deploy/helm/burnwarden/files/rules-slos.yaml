# Written by `burnwarden rules`. Do not edit.
groups:
- name: burnwarden-slo-gpu-allocatable
  rules:
  - record: slo:events:rate
    expr: |-
      sum(sum((max by (node) (burnwarden_node_gpus{burnwarden_drill=""}) > 0 or max by (node) (max_over_time(kube_node_status_capacity{resource="nvidia_com_gpu"}[1h]) or max by (node) (max_over_time(kube_node_status_capacity{resource="nvidia_com_gpu"}[1d:1h]))) > 0 and on (node) kube_node_status_condition{condition="Ready"}) unless on (node) burnwarden_node_planned{burnwarden_drill=""} == 1)) / 60 >= 0
      or max by (burnwarden_drill) (burnwarden_drill_events_per_second{slo="gpu-allocatable",outcome="all",burnwarden_drill!=""})
    labels:
      slo: gpu-allocatable
  - record: slo:bad_events:rate
    expr: |-
      clamp_min(sum(slo:events:rate{slo="gpu-allocatable",burnwarden_drill=""}) - (sum(sum((max by (node) (burnwarden_node_allocatable_gpus{burnwarden_drill=""}) or max by (node) (kube_node_status_allocatable{resource="nvidia_com_gpu"})) and (max by (node) (burnwarden_node_ready{burnwarden_drill=""}) or max by (node) (kube_node_status_condition{condition="Ready", status="true"})) == 1 unless ((max by (node) (burnwarden_node_schedulable{burnwarden_drill=""}) or 1 - max by (node) (kube_node_spec_unschedulable)) == 0 unless on (node) burnwarden_node_drilling{burnwarden_drill=""} == 1) unless on (node) burnwarden_node_planned{burnwarden_drill=""} == 1)) / 60 >= 0 or vector(0)), 0)
      or max by (burnwarden_drill) (burnwarden_drill_events_per_second{slo="gpu-allocatable",outcome="bad",burnwarden_drill!=""})
    labels:
      slo: gpu-allocatable
  - record: slo:error:ratio_rate5m
    expr: sum_over_time(slo:bad_events:rate{slo="gpu-allocatable"}[5m]) / (sum_over_time(slo:events:rate{slo="gpu-allocatable"}[5m]) > 0)
    labels:
      slo: gpu-allocatable
  - record: slo:error:ratio_rate30m
    expr: sum_over_time(slo:bad_events:rate{slo="gpu-allocatable"}[30m]) / (sum_over_time(slo:events:rate{slo="gpu-allocatable"}[30m]) > 0)
    labels:
      slo: gpu-allocatable
  - record: slo:error:ratio_rate1h
    expr: sum_over_time(slo:bad_events:rate{slo="gpu-allocatable"}[1h]) / (sum_over_time(slo:events:rate{slo="gpu-allocatable"}[1h]) > 0)
    labels:
      slo: gpu-allocatable
  - record: slo:error:ratio_rate2h
    expr: sum_over_time(slo:bad_events:rate{slo="gpu-allocatable"}[2h]) / (sum_over_time(slo:events:rate{slo="gpu-allocatable"}[2h]) > 0)
    labels:
      slo: gpu-allocatable
  - record: slo:error:ratio_rate6h
    expr: sum_over_time(slo:bad_events:rate{slo="gpu-allocatable"}[6h]) / (sum_over_time(slo:events:rate{slo="gpu-allocatable"}[6h]) > 0)
    labels:
      slo: gpu-allocatable
  - record: slo:error:ratio_rate1d
    expr: sum_over_time(slo:bad_events:rate{slo="gpu-allocatable"}[1d]) / (sum_over_time(slo:events:rate{slo="gpu-allocatable"}[1d]) > 0)
    labels:
      slo: gpu-allocatable
  - record: slo:error:ratio_rate3d
    expr: sum_over_time(slo:bad_events:rate{slo="gpu-allocatable"}[3d]) / (sum_over_time(slo:events:rate{slo="gpu-allocatable"}[3d]) > 0)
    labels:
      slo: gpu-allocatable
  - record: slo:target:ratio
    expr: vector(0.98)
    labels:
      slo: gpu-allocatable
  - alert: ErrorBudgetBurnFast
    expr: |-
      (
        (
          slo:error:ratio_rate1h{slo="gpu-allocatable"} > (13.44 * 0.02)
          and slo:error:ratio_rate5m{slo="gpu-allocatable"} > (13.44 * 0.02)
          and on (burnwarden_drill) sum_over_time(slo:bad_events:rate{slo="gpu-allocatable"}[1h:1m]) * 60 > 9.5
        ) or (
          slo:error:ratio_rate6h{slo="gpu-allocatable"} > (5.6 * 0.02)
          and slo:error:ratio_rate30m{slo="gpu-allocatable"} > (5.6 * 0.02)
          and on (burnwarden_drill) sum_over_time(slo:bad_events:rate{slo="gpu-allocatable"}[6h:1m]) * 60 > 9.5
        )
      )
      and on (burnwarden_drill) (vector(1) or slo:events:rate{slo="gpu-allocatable"})
    for: '2m'
    labels:
      severity: critical
      slo: gpu-allocatable
      scope: cluster
      owner: capacity
      burnwarden_burn: page
    annotations:
      summary: 'GPUs in service: the error budget is burning too fast'
      description: '{{ $value | humanizePercentage }} of GPU-minutes are bad, against a target of 98% good over 28d. That exceeds the sustainable rate 13.44 times over 1h, or 5.6 times over 6h.'
  - alert: ErrorBudgetBurnSlow
    expr: |-
      (
        (
          slo:error:ratio_rate1d{slo="gpu-allocatable"} > (2.8 * 0.02)
          and slo:error:ratio_rate2h{slo="gpu-allocatable"} > (2.8 * 0.02)
          and on (burnwarden_drill) sum_over_time(slo:bad_events:rate{slo="gpu-allocatable"}[1d:1m]) * 60 > 9.5
        ) or (
          slo:error:ratio_rate3d{slo="gpu-allocatable"} > (0.9333 * 0.02)
          and slo:error:ratio_rate6h{slo="gpu-allocatable"} > (0.9333 * 0.02)
          and on (burnwarden_drill) sum_over_time(slo:bad_events:rate{slo="gpu-allocatable"}[3d:1m]) * 60 > 9.5
        )
      )
      and on (burnwarden_drill) (vector(1) or slo:events:rate{slo="gpu-allocatable"})
    for: '2m'
    labels:
      severity: warning
      slo: gpu-allocatable
      scope: cluster
      owner: capacity
      burnwarden_burn: ticket
    annotations:
      summary: 'GPUs in service: the error budget is burning too fast'
      description: '{{ $value | humanizePercentage }} of GPU-minutes are bad, against a target of 98% good over 28d. That exceeds the sustainable rate 2.8 times over 1d, or 0.9333 times over 3d.'
  - alert: GpuAllocatableBelowSLO
    expr: '1 - slo:bad_events:rate{slo="gpu-allocatable",burnwarden_drill=""} / (slo:events:rate{slo="gpu-allocatable",burnwarden_drill=""} > 0) < 0.98 - 1e-9'
    for: '10m'
    labels:
      severity: critical
      slo: gpu-allocatable
      scope: cluster
      owner: capacity
    annotations:
      summary: 'GPUs in service: {{ $value | humanizePercentage }}, under 98%'
  - alert: SloDataMissing
    expr: last_over_time(slo:events:rate{slo="gpu-allocatable",burnwarden_drill=""}[7d]) unless slo:events:rate{slo="gpu-allocatable",burnwarden_drill=""}
    for: '15m'
    labels:
      severity: warning
      slo: gpu-allocatable
      scope: cluster
      owner: capacity
    annotations:
      summary: 'GPUs in service: its metrics have stopped, so its budget is unknown'
- name: burnwarden-slo-node-readiness
  rules:
  - record: slo:events:rate
    expr: |-
      sum(count((max by (node) (burnwarden_node_gpus{burnwarden_drill=""}) > 0 or max by (node) (max_over_time(kube_node_status_capacity{resource="nvidia_com_gpu"}[1h]) or max by (node) (max_over_time(kube_node_status_capacity{resource="nvidia_com_gpu"}[1d:1h]))) > 0 and on (node) kube_node_status_condition{condition="Ready"}) unless on (node) burnwarden_node_planned{burnwarden_drill=""} == 1)) / 60 >= 0
      or max by (burnwarden_drill) (burnwarden_drill_events_per_second{slo="node-readiness",outcome="all",burnwarden_drill!=""})
    labels:
      slo: node-readiness
  - record: slo:bad_events:rate
    expr: |-
      clamp_min(sum(slo:events:rate{slo="node-readiness",burnwarden_drill=""}) - (sum(count((max by (node) (burnwarden_node_gpus{burnwarden_drill=""}) > 0 or max by (node) (max_over_time(kube_node_status_capacity{resource="nvidia_com_gpu"}[1h]) or max by (node) (max_over_time(kube_node_status_capacity{resource="nvidia_com_gpu"}[1d:1h]))) > 0 and on (node) kube_node_status_condition{condition="Ready"}) unless on (node) burnwarden_node_planned{burnwarden_drill=""} == 1 and (max by (node) (burnwarden_node_ready{burnwarden_drill=""}) or max by (node) (kube_node_status_condition{condition="Ready", status="true"})) == 1)) / 60 >= 0 or vector(0)), 0)
      or max by (burnwarden_drill) (burnwarden_drill_events_per_second{slo="node-readiness",outcome="bad",burnwarden_drill!=""})
    labels:
      slo: node-readiness
  - record: slo:error:ratio_rate5m
    expr: sum_over_time(slo:bad_events:rate{slo="node-readiness"}[5m]) / (sum_over_time(slo:events:rate{slo="node-readiness"}[5m]) > 0)
    labels:
      slo: node-readiness
  - record: slo:error:ratio_rate30m
    expr: sum_over_time(slo:bad_events:rate{slo="node-readiness"}[30m]) / (sum_over_time(slo:events:rate{slo="node-readiness"}[30m]) > 0)
    labels:
      slo: node-readiness
  - record: slo:error:ratio_rate1h
    expr: sum_over_time(slo:bad_events:rate{slo="node-readiness"}[1h]) / (sum_over_time(slo:events:rate{slo="node-readiness"}[1h]) > 0)
    labels:
      slo: node-readiness
  - record: slo:error:ratio_rate2h
    expr: sum_over_time(slo:bad_events:rate{slo="node-readiness"}[2h]) / (sum_over_time(slo:events:rate{slo="node-readiness"}[2h]) > 0)
    labels:
      slo: node-readiness
  - record: slo:error:ratio_rate6h
    expr: sum_over_time(slo:bad_events:rate{slo="node-readiness"}[6h]) / (sum_over_time(slo:events:rate{slo="node-readiness"}[6h]) > 0)
    labels:
      slo: node-readiness
  - record: slo:error:ratio_rate1d
    expr: sum_over_time(slo:bad_events:rate{slo="node-readiness"}[1d]) / (sum_over_time(slo:events:rate{slo="node-readiness"}[1d]) > 0)
    labels:
      slo: node-readiness
  - record: slo:error:ratio_rate3d
    expr: sum_over_time(slo:bad_events:rate{slo="node-readiness"}[3d]) / (sum_over_time(slo:events:rate{slo="node-readiness"}[3d]) > 0)
    labels:
      slo: node-readiness
  - record: slo:target:ratio
    expr: vector(0.99)
    labels:
      slo: node-readiness
  - alert: ErrorBudgetBurnFast
    expr: |-
      (
        (
          slo:error:ratio_rate1h{slo="node-readiness"} > (13.44 * 0.01)
          and slo:error:ratio_rate5m{slo="node-readiness"} > (13.44 * 0.01)
          and on (burnwarden_drill) sum_over_time(slo:bad_events:rate{slo="node-readiness"}[1h:1m]) * 60 > 9.5
        ) or (
          slo:error:ratio_rate6h{slo="node-readiness"} > (5.6 * 0.01)
          and slo:error:ratio_rate30m{slo="node-readiness"} > (5.6 * 0.01)
          and on (burnwarden_drill) sum_over_time(slo:bad_events:rate{slo="node-readiness"}[6h:1m]) * 60 > 9.5
        )
      )
      and on (burnwarden_drill) (vector(1) or slo:events:rate{slo="node-readiness"})
    for: '2m'
    labels:
      severity: critical
      slo: node-readiness
      scope: cluster
      owner: reliability
      burnwarden_burn: page
    annotations:
      summary: 'GPU nodes ready: the error budget is burning too fast'
      description: '{{ $value | humanizePercentage }} of node-minutes are bad, against a target of 99% good over 28d. That exceeds the sustainable rate 13.44 times over 1h, or 5.6 times over 6h.'
  - alert: ErrorBudgetBurnSlow
    expr: |-
      (
        (
          slo:error:ratio_rate1d{slo="node-readiness"} > (2.8 * 0.01)
          and slo:error:ratio_rate2h{slo="node-readiness"} > (2.8 * 0.01)
          and on (burnwarden_drill) sum_over_time(slo:bad_events:rate{slo="node-readiness"}[1d:1m]) * 60 > 9.5
        ) or (
          slo:error:ratio_rate3d{slo="node-readiness"} > (0.9333 * 0.01)
          and slo:error:ratio_rate6h{slo="node-readiness"} > (0.9333 * 0.01)
          and on (burnwarden_drill) sum_over_time(slo:bad_events:rate{slo="node-readiness"}[3d:1m]) * 60 > 9.5
        )
      )
      and on (burnwarden_drill) (vector(1) or slo:events:rate{slo="node-readiness"})
    for: '2m'
    labels:
      severity: warning
      slo: node-readiness
      scope: cluster
      owner: reliability
      burnwarden_burn: ticket
    annotations:
      summary: 'GPU nodes ready: the error budget is burning too fast'
      description: '{{ $value | humanizePercentage }} of node-minutes are bad, against a target of 99% good over 28d. That exceeds the sustainable rate 2.8 times over 1d, or 0.9333 times over 3d.'
  - alert: SloDataMissing
    expr: last_over_time(slo:events:rate{slo="node-readiness",burnwarden_drill=""}[7d]) unless slo:events:rate{slo="node-readiness",burnwarden_drill=""}
    for: '15m'
    labels:
      severity: warning
      slo: node-readiness
      scope: cluster
      owner: reliability
    annotations:
      summary: 'GPU nodes ready: its metrics have stopped, so its budget is unknown'
- name: burnwarden-slo-fabric-health
  rules:
  - record: slo:events:rate
    expr: |-
      sum(count(max by (node, hostname, UUID, gpu) (label_replace((DCGM_FI_DEV_NVLINK_CRC_FLIT_ERROR_TOTAL{burnwarden_drill=""} < 2147483632 or DCGM_FI_DEV_NVLINK_CRC_FLIT_ERROR_COUNT_TOTAL{burnwarden_drill=""} < 2147483632 or DCGM_FI_DEV_NVLINK_CRC_DATA_ERROR_TOTAL{burnwarden_drill=""} < 2147483632 or DCGM_FI_DEV_NVLINK_CRC_DATA_ERROR_COUNT_TOTAL{burnwarden_drill=""} < 2147483632 or DCGM_FI_DEV_NVLINK_REPLAY_ERROR_TOTAL{burnwarden_drill=""} < 2147483632 or DCGM_FI_DEV_NVLINK_REPLAY_ERROR_COUNT_TOTAL{burnwarden_drill=""} < 2147483632 or DCGM_FI_DEV_NVLINK_CRC_ERROR_TOTAL{burnwarden_drill=""} < 2147483632 or DCGM_FI_DEV_NVLINK_ERROR_DL_CRC{burnwarden_drill=""} < 2147483632 or DCGM_FI_DEV_NVLINK_REPLAY_TOTAL{burnwarden_drill=""} < 2147483632 or DCGM_FI_DEV_NVLINK_ERROR_DL_REPLAY{burnwarden_drill=""} < 2147483632), "hostname", "$1", "Hostname", "(.+)")) or max by (node, hostname, UUID, gpu) (label_replace((DCGM_FI_DEV_NVLINK_RECOVERY_ERROR_TOTAL{burnwarden_drill=""} < 2147483632 or DCGM_FI_DEV_NVLINK_RECOVERY_ERROR_COUNT_TOTAL{burnwarden_drill=""} < 2147483632 or DCGM_FI_DEV_NVLINK_RECOVERY_TOTAL{burnwarden_drill=""} < 2147483632 or DCGM_FI_DEV_NVLINK_ERROR_DL_RECOVERY{burnwarden_drill=""} < 2147483632 or DCGM_FI_DEV_NVLINK_RECOVERY_EVENT_TOTAL{burnwarden_drill=""} < 2147483632 or DCGM_FI_DEV_NVLINK_COUNT_LINK_RECOVERY_EVENTS{burnwarden_drill=""} < 2147483632), "hostname", "$1", "Hostname", "(.+)")) or group by (node, instance, device, port) (node_infiniband_state_id{burnwarden_drill=""} == 4 or increase(node_infiniband_link_downed_total{burnwarden_drill=""}[5m]) > 0))) / 60 >= 0
      or max by (burnwarden_drill) (burnwarden_drill_events_per_second{slo="fabric-health",outcome="all",burnwarden_drill!=""})
    labels:
      slo: fabric-health
  - record: slo:bad_events:rate
    expr: |-
      (sum(count(label_replace(label_replace(label_join(max by (node, hostname, UUID, gpu) (label_replace(((increase(DCGM_FI_DEV_NVLINK_CRC_FLIT_ERROR_TOTAL{burnwarden_drill=""}[5m]) > 0 unless max_over_time(DCGM_FI_DEV_NVLINK_CRC_FLIT_ERROR_TOTAL{burnwarden_drill=""}[5m]) >= 2147483632) or (increase(DCGM_FI_DEV_NVLINK_CRC_FLIT_ERROR_COUNT_TOTAL{burnwarden_drill=""}[5m]) > 0 unless max_over_time(DCGM_FI_DEV_NVLINK_CRC_FLIT_ERROR_COUNT_TOTAL{burnwarden_drill=""}[5m]) >= 2147483632) or (increase(DCGM_FI_DEV_NVLINK_CRC_DATA_ERROR_TOTAL{burnwarden_drill=""}[5m]) > 0 unless max_over_time(DCGM_FI_DEV_NVLINK_CRC_DATA_ERROR_TOTAL{burnwarden_drill=""}[5m]) >= 2147483632) or (increase(DCGM_FI_DEV_NVLINK_CRC_DATA_ERROR_COUNT_TOTAL{burnwarden_drill=""}[5m]) > 0 unless max_over_time(DCGM_FI_DEV_NVLINK_CRC_DATA_ERROR_COUNT_TOTAL{burnwarden_drill=""}[5m]) >= 2147483632) or (increase(DCGM_FI_DEV_NVLINK_REPLAY_ERROR_TOTAL{burnwarden_drill=""}[5m]) > 0 unless max_over_time(DCGM_FI_DEV_NVLINK_REPLAY_ERROR_TOTAL{burnwarden_drill=""}[5m]) >= 2147483632) or (increase(DCGM_FI_DEV_NVLINK_REPLAY_ERROR_COUNT_TOTAL{burnwarden_drill=""}[5m]) > 0 unless max_over_time(DCGM_FI_DEV_NVLINK_REPLAY_ERROR_COUNT_TOTAL{burnwarden_drill=""}[5m]) >= 2147483632) or (increase(DCGM_FI_DEV_NVLINK_CRC_ERROR_TOTAL{burnwarden_drill=""}[5m]) > 0 unless max_over_time(DCGM_FI_DEV_NVLINK_CRC_ERROR_TOTAL{burnwarden_drill=""}[5m]) >= 2147483632) or (increase(DCGM_FI_DEV_NVLINK_ERROR_DL_CRC{burnwarden_drill=""}[5m]) > 0 unless max_over_time(DCGM_FI_DEV_NVLINK_ERROR_DL_CRC{burnwarden_drill=""}[5m]) >= 2147483632) or (increase(DCGM_FI_DEV_NVLINK_REPLAY_TOTAL{burnwarden_drill=""}[5m]) > 0 unless max_over_time(DCGM_FI_DEV_NVLINK_REPLAY_TOTAL{burnwarden_drill=""}[5m]) >= 2147483632) or (increase(DCGM_FI_DEV_NVLINK_ERROR_DL_REPLAY{burnwarden_drill=""}[5m]) > 0 unless max_over_time(DCGM_FI_DEV_NVLINK_ERROR_DL_REPLAY{burnwarden_drill=""}[5m]) >= 2147483632)), "hostname", "$1", "Hostname", "(.+)")) or max by (node, hostname, UUID, gpu) (label_replace(((increase(DCGM_FI_DEV_NVLINK_RECOVERY_ERROR_TOTAL{burnwarden_drill=""}[5m]) > 0 unless max_over_time(DCGM_FI_DEV_NVLINK_RECOVERY_ERROR_TOTAL{burnwarden_drill=""}[5m]) >= 2147483632) or (increase(DCGM_FI_DEV_NVLINK_RECOVERY_ERROR_COUNT_TOTAL{burnwarden_drill=""}[5m]) > 0 unless max_over_time(DCGM_FI_DEV_NVLINK_RECOVERY_ERROR_COUNT_TOTAL{burnwarden_drill=""}[5m]) >= 2147483632) or (increase(DCGM_FI_DEV_NVLINK_RECOVERY_TOTAL{burnwarden_drill=""}[5m]) > 0 unless max_over_time(DCGM_FI_DEV_NVLINK_RECOVERY_TOTAL{burnwarden_drill=""}[5m]) >= 2147483632) or (increase(DCGM_FI_DEV_NVLINK_ERROR_DL_RECOVERY{burnwarden_drill=""}[5m]) > 0 unless max_over_time(DCGM_FI_DEV_NVLINK_ERROR_DL_RECOVERY{burnwarden_drill=""}[5m]) >= 2147483632) or (increase(DCGM_FI_DEV_NVLINK_RECOVERY_EVENT_TOTAL{burnwarden_drill=""}[5m]) > 0 unless max_over_time(DCGM_FI_DEV_NVLINK_RECOVERY_EVENT_TOTAL{burnwarden_drill=""}[5m]) >= 2147483632) or (increase(DCGM_FI_DEV_NVLINK_COUNT_LINK_RECOVERY_EVENTS{burnwarden_drill=""}[5m]) > 0 unless max_over_time(DCGM_FI_DEV_NVLINK_COUNT_LINK_RECOVERY_EVENTS{burnwarden_drill=""}[5m]) >= 2147483632)), "hostname", "$1", "Hostname", "(.+)")) or group by (node, instance, device, port) (increase(node_infiniband_link_downed_total{burnwarden_drill=""}[5m]) > 0 or increase(node_infiniband_link_error_recovery_total{burnwarden_drill=""}[5m]) > 0 or increase(node_infiniband_symbol_error_total{burnwarden_drill=""}[5m]) > 0 or increase(node_infiniband_port_errors_received_total{burnwarden_drill=""}[5m]) > 0) , "names", " ", "node", "hostname", "instance"), "host", "$1", "names", " *([^ .:]+).*") , "alias", "$1", "names", " *([^ ]+?)(:[0-9]+)?( .*)?") unless on (host) label_replace(max_over_time(burnwarden_node_planned{burnwarden_drill=""}[5m]) == 1, "host", "$1", "node", "([^.]+).*") unless on (alias) max_over_time(burnwarden_planned_alias[5m]) == 1)) / 60 >= 0 or vector(0)) and sum(slo:events:rate{slo="fabric-health",burnwarden_drill=""})
      or max by (burnwarden_drill) (burnwarden_drill_events_per_second{slo="fabric-health",outcome="bad",burnwarden_drill!=""})
    labels:
      slo: fabric-health
  - record: slo:error:ratio_rate5m
    expr: sum_over_time(slo:bad_events:rate{slo="fabric-health"}[5m]) / (sum_over_time(slo:events:rate{slo="fabric-health"}[5m]) > 0)
    labels:
      slo: fabric-health
  - record: slo:error:ratio_rate30m
    expr: sum_over_time(slo:bad_events:rate{slo="fabric-health"}[30m]) / (sum_over_time(slo:events:rate{slo="fabric-health"}[30m]) > 0)
    labels:
      slo: fabric-health
  - record: slo:error:ratio_rate1h
    expr: sum_over_time(slo:bad_events:rate{slo="fabric-health"}[1h]) / (sum_over_time(slo:events:rate{slo="fabric-health"}[1h]) > 0)
    labels:
      slo: fabric-health
  - record: slo:error:ratio_rate2h
    expr: sum_over_time(slo:bad_events:rate{slo="fabric-health"}[2h]) / (sum_over_time(slo:events:rate{slo="fabric-health"}[2h]) > 0)
    labels:
      slo: fabric-health
  - record: slo:error:ratio_rate6h
    expr: sum_over_time(slo:bad_events:rate{slo="fabric-health"}[6h]) / (sum_over_time(slo:events:rate{slo="fabric-health"}[6h]) > 0)
    labels:
      slo: fabric-health
  - record: slo:error:ratio_rate1d
    expr: sum_over_time(slo:bad_events:rate{slo="fabric-health"}[1d]) / (sum_over_time(slo:events:rate{slo="fabric-health"}[1d]) > 0)
    labels:
      slo: fabric-health
  - record: slo:error:ratio_rate3d
    expr: sum_over_time(slo:bad_events:rate{slo="fabric-health"}[3d]) / (sum_over_time(slo:events:rate{slo="fabric-health"}[3d]) > 0)
    labels:
      slo: fabric-health
  - record: slo:target:ratio
    expr: vector(0.999)
    labels:
      slo: fabric-health
  - alert: ErrorBudgetBurnFast
    expr: |-
      (
        (
          slo:error:ratio_rate1h{slo="fabric-health"} > (13.44 * 0.001)
          and slo:error:ratio_rate5m{slo="fabric-health"} > (13.44 * 0.001)
          and on (burnwarden_drill) sum_over_time(slo:bad_events:rate{slo="fabric-health"}[1h:1m]) * 60 > 9.5
        ) or (
          slo:error:ratio_rate6h{slo="fabric-health"} > (5.6 * 0.001)
          and slo:error:ratio_rate30m{slo="fabric-health"} > (5.6 * 0.001)
          and on (burnwarden_drill) sum_over_time(slo:bad_events:rate{slo="fabric-health"}[6h:1m]) * 60 > 9.5
        )
      )
      and on (burnwarden_drill) (vector(1) or slo:events:rate{slo="fabric-health"})
    for: '2m'
    labels:
      severity: critical
      slo: fabric-health
      scope: cluster
      owner: reliability
      burnwarden_burn: page
    annotations:
      summary: 'Fabric free of errors: the error budget is burning too fast'
      description: '{{ $value | humanizePercentage }} of link-minutes are bad, against a target of 99.9% good over 28d. That exceeds the sustainable rate 13.44 times over 1h, or 5.6 times over 6h.'
  - alert: ErrorBudgetBurnSlow
    expr: |-
      (
        (
          slo:error:ratio_rate1d{slo="fabric-health"} > (2.8 * 0.001)
          and slo:error:ratio_rate2h{slo="fabric-health"} > (2.8 * 0.001)
          and on (burnwarden_drill) sum_over_time(slo:bad_events:rate{slo="fabric-health"}[1d:1m]) * 60 > 9.5
        ) or (
          slo:error:ratio_rate3d{slo="fabric-health"} > (0.9333 * 0.001)
          and slo:error:ratio_rate6h{slo="fabric-health"} > (0.9333 * 0.001)
          and on (burnwarden_drill) sum_over_time(slo:bad_events:rate{slo="fabric-health"}[3d:1m]) * 60 > 9.5
        )
      )
      and on (burnwarden_drill) (vector(1) or slo:events:rate{slo="fabric-health"})
    for: '2m'
    labels:
      severity: warning
      slo: fabric-health
      scope: cluster
      owner: reliability
      burnwarden_burn: ticket
    annotations:
      summary: 'Fabric free of errors: the error budget is burning too fast'
      description: '{{ $value | humanizePercentage }} of link-minutes are bad, against a target of 99.9% good over 28d. That exceeds the sustainable rate 2.8 times over 1d, or 0.9333 times over 3d.'
  - alert: SloDataMissing
    expr: last_over_time(slo:events:rate{slo="fabric-health",burnwarden_drill=""}[7d]) unless slo:events:rate{slo="fabric-health",burnwarden_drill=""}
    for: '15m'
    labels:
      severity: warning
      slo: fabric-health
      scope: cluster
      owner: reliability
    annotations:
      summary: 'Fabric free of errors: its metrics have stopped, so its budget is unknown'
- name: burnwarden-slo-thermal-headroom
  rules:
  - record: slo:events:rate
    expr: |-
      sum(count((max by (node, hostname, UUID, gpu) (label_replace((DCGM_FI_DEV_GPU_TEMP_SLOWDOWN_CELSIUS{burnwarden_drill=""} > 0 < 150 or DCGM_FI_DEV_SLOWDOWN_TEMP{burnwarden_drill=""} > 0 < 150), "hostname", "$1", "Hostname", "(.+)")) or 0 * max by (node, hostname, UUID, gpu) (label_replace((label_replace(amd_gpu_junction_temperature{burnwarden_drill="",gpu_id!="",gpu_partition_id!~"[1-9].*"} > 0 < 150, "gpu", "$1", "gpu_id", "(.+)") or label_replace(gpu_junction_temperature{burnwarden_drill="",gpu_id!="",gpu_partition_id!~"[1-9].*"} > 0 < 150, "gpu", "$1", "gpu_id", "(.+)") or label_replace(amd_gpu_edge_temperature{burnwarden_drill="",gpu_id!="",gpu_partition_id!~"[1-9].*"} > 0 < 150, "gpu", "$1", "gpu_id", "(.+)") or label_replace(gpu_edge_temperature{burnwarden_drill="",gpu_id!="",gpu_partition_id!~"[1-9].*"} > 0 < 150, "gpu", "$1", "gpu_id", "(.+)")), "hostname", "$1", "Hostname", "(.+)")) + 100 or 0 * max by (node, hostname, UUID, gpu) (label_replace((DCGM_FI_DEV_GPU_TEMP_CELSIUS{burnwarden_drill=""} > 0 < 150 or DCGM_FI_DEV_GPU_TEMP{burnwarden_drill=""} > 0 < 150), "hostname", "$1", "Hostname", "(.+)")) + 89 unless on () max by (node, hostname, UUID, gpu) (label_replace((DCGM_FI_DEV_GPU_TEMP_SLOWDOWN_CELSIUS{burnwarden_drill=""} > 0 < 150 or DCGM_FI_DEV_SLOWDOWN_TEMP{burnwarden_drill=""} > 0 < 150), "hostname", "$1", "Hostname", "(.+)"))) - max by (node, hostname, UUID, gpu) (label_replace((DCGM_FI_DEV_GPU_TEMP_CELSIUS{burnwarden_drill=""} > 0 < 150 or DCGM_FI_DEV_GPU_TEMP{burnwarden_drill=""} > 0 < 150 or label_replace(amd_gpu_junction_temperature{burnwarden_drill="",gpu_id!="",gpu_partition_id!~"[1-9].*"} > 0 < 150, "gpu", "$1", "gpu_id", "(.+)") or label_replace(gpu_junction_temperature{burnwarden_drill="",gpu_id!="",gpu_partition_id!~"[1-9].*"} > 0 < 150, "gpu", "$1", "gpu_id", "(.+)") or label_replace(amd_gpu_edge_temperature{burnwarden_drill="",gpu_id!="",gpu_partition_id!~"[1-9].*"} > 0 < 150, "gpu", "$1", "gpu_id", "(.+)") or label_replace(gpu_edge_temperature{burnwarden_drill="",gpu_id!="",gpu_partition_id!~"[1-9].*"} > 0 < 150, "gpu", "$1", "gpu_id", "(.+)")), "hostname", "$1", "Hostname", "(.+)")))) / 60 >= 0
      or max by (burnwarden_drill) (burnwarden_drill_events_per_second{slo="thermal-headroom",outcome="all",burnwarden_drill!=""})
    labels:
      slo: thermal-headroom
  - record: slo:bad_events:rate
    expr: |-
      (sum(count((max by (node, hostname, UUID, gpu) (label_replace((DCGM_FI_DEV_GPU_TEMP_SLOWDOWN_CELSIUS{burnwarden_drill=""} > 0 < 150 or DCGM_FI_DEV_SLOWDOWN_TEMP{burnwarden_drill=""} > 0 < 150), "hostname", "$1", "Hostname", "(.+)")) or 0 * max by (node, hostname, UUID, gpu) (label_replace((label_replace(amd_gpu_junction_temperature{burnwarden_drill="",gpu_id!="",gpu_partition_id!~"[1-9].*"} > 0 < 150, "gpu", "$1", "gpu_id", "(.+)") or label_replace(gpu_junction_temperature{burnwarden_drill="",gpu_id!="",gpu_partition_id!~"[1-9].*"} > 0 < 150, "gpu", "$1", "gpu_id", "(.+)") or label_replace(amd_gpu_edge_temperature{burnwarden_drill="",gpu_id!="",gpu_partition_id!~"[1-9].*"} > 0 < 150, "gpu", "$1", "gpu_id", "(.+)") or label_replace(gpu_edge_temperature{burnwarden_drill="",gpu_id!="",gpu_partition_id!~"[1-9].*"} > 0 < 150, "gpu", "$1", "gpu_id", "(.+)")), "hostname", "$1", "Hostname", "(.+)")) + 100 or 0 * max by (node, hostname, UUID, gpu) (label_replace((DCGM_FI_DEV_GPU_TEMP_CELSIUS{burnwarden_drill=""} > 0 < 150 or DCGM_FI_DEV_GPU_TEMP{burnwarden_drill=""} > 0 < 150), "hostname", "$1", "Hostname", "(.+)")) + 89 unless on () max by (node, hostname, UUID, gpu) (label_replace((DCGM_FI_DEV_GPU_TEMP_SLOWDOWN_CELSIUS{burnwarden_drill=""} > 0 < 150 or DCGM_FI_DEV_SLOWDOWN_TEMP{burnwarden_drill=""} > 0 < 150), "hostname", "$1", "Hostname", "(.+)"))) - max by (node, hostname, UUID, gpu) (label_replace((DCGM_FI_DEV_GPU_TEMP_CELSIUS{burnwarden_drill=""} > 0 < 150 or DCGM_FI_DEV_GPU_TEMP{burnwarden_drill=""} > 0 < 150 or label_replace(amd_gpu_junction_temperature{burnwarden_drill="",gpu_id!="",gpu_partition_id!~"[1-9].*"} > 0 < 150, "gpu", "$1", "gpu_id", "(.+)") or label_replace(gpu_junction_temperature{burnwarden_drill="",gpu_id!="",gpu_partition_id!~"[1-9].*"} > 0 < 150, "gpu", "$1", "gpu_id", "(.+)") or label_replace(amd_gpu_edge_temperature{burnwarden_drill="",gpu_id!="",gpu_partition_id!~"[1-9].*"} > 0 < 150, "gpu", "$1", "gpu_id", "(.+)") or label_replace(gpu_edge_temperature{burnwarden_drill="",gpu_id!="",gpu_partition_id!~"[1-9].*"} > 0 < 150, "gpu", "$1", "gpu_id", "(.+)")), "hostname", "$1", "Hostname", "(.+)")) < 5)) / 60 >= 0 or vector(0)) and sum(slo:events:rate{slo="thermal-headroom",burnwarden_drill=""})
      or max by (burnwarden_drill) (burnwarden_drill_events_per_second{slo="thermal-headroom",outcome="bad",burnwarden_drill!=""})
    labels:
      slo: thermal-headroom
  - record: slo:error:ratio_rate5m
    expr: sum_over_time(slo:bad_events:rate{slo="thermal-headroom"}[5m]) / (sum_over_time(slo:events:rate{slo="thermal-headroom"}[5m]) > 0)
    labels:
      slo: thermal-headroom
  - record: slo:error:ratio_rate30m
    expr: sum_over_time(slo:bad_events:rate{slo="thermal-headroom"}[30m]) / (sum_over_time(slo:events:rate{slo="thermal-headroom"}[30m]) > 0)
    labels:
      slo: thermal-headroom
  - record: slo:error:ratio_rate1h
    expr: sum_over_time(slo:bad_events:rate{slo="thermal-headroom"}[1h]) / (sum_over_time(slo:events:rate{slo="thermal-headroom"}[1h]) > 0)
    labels:
      slo: thermal-headroom
  - record: slo:error:ratio_rate2h
    expr: sum_over_time(slo:bad_events:rate{slo="thermal-headroom"}[2h]) / (sum_over_time(slo:events:rate{slo="thermal-headroom"}[2h]) > 0)
    labels:
      slo: thermal-headroom
  - record: slo:error:ratio_rate6h
    expr: sum_over_time(slo:bad_events:rate{slo="thermal-headroom"}[6h]) / (sum_over_time(slo:events:rate{slo="thermal-headroom"}[6h]) > 0)
    labels:
      slo: thermal-headroom
  - record: slo:error:ratio_rate1d
    expr: sum_over_time(slo:bad_events:rate{slo="thermal-headroom"}[1d]) / (sum_over_time(slo:events:rate{slo="thermal-headroom"}[1d]) > 0)
    labels:
      slo: thermal-headroom
  - record: slo:error:ratio_rate3d
    expr: sum_over_time(slo:bad_events:rate{slo="thermal-headroom"}[3d]) / (sum_over_time(slo:events:rate{slo="thermal-headroom"}[3d]) > 0)
    labels:
      slo: thermal-headroom
  - record: slo:target:ratio
    expr: vector(0.999)
    labels:
      slo: thermal-headroom
  - alert: ErrorBudgetBurnFast
    expr: |-
      (
        (
          slo:error:ratio_rate1h{slo="thermal-headroom"} > (13.44 * 0.001)
          and slo:error:ratio_rate5m{slo="thermal-headroom"} > (13.44 * 0.001)
          and on (burnwarden_drill) sum_over_time(slo:bad_events:rate{slo="thermal-headroom"}[1h:1m]) * 60 > 9.5
        ) or (
          slo:error:ratio_rate6h{slo="thermal-headroom"} > (5.6 * 0.001)
          and slo:error:ratio_rate30m{slo="thermal-headroom"} > (5.6 * 0.001)
          and on (burnwarden_drill) sum_over_time(slo:bad_events:rate{slo="thermal-headroom"}[6h:1m]) * 60 > 9.5
        )
      )
      and on (burnwarden_drill) (vector(1) or slo:events:rate{slo="thermal-headroom"})
    for: '2m'
    labels:
      severity: critical
      slo: thermal-headroom
      scope: cluster
      owner: reliability
      burnwarden_burn: page
    annotations:
      summary: 'GPUs with thermal headroom: the error budget is burning too fast'
      description: '{{ $value | humanizePercentage }} of GPU-minutes are bad, against a target of 99.9% good over 28d. That exceeds the sustainable rate 13.44 times over 1h, or 5.6 times over 6h.'
  - alert: ErrorBudgetBurnSlow
    expr: |-
      (
        (
          slo:error:ratio_rate1d{slo="thermal-headroom"} > (2.8 * 0.001)
          and slo:error:ratio_rate2h{slo="thermal-headroom"} > (2.8 * 0.001)
          and on (burnwarden_drill) sum_over_time(slo:bad_events:rate{slo="thermal-headroom"}[1d:1m]) * 60 > 9.5
        ) or (
          slo:error:ratio_rate3d{slo="thermal-headroom"} > (0.9333 * 0.001)
          and slo:error:ratio_rate6h{slo="thermal-headroom"} > (0.9333 * 0.001)
          and on (burnwarden_drill) sum_over_time(slo:bad_events:rate{slo="thermal-headroom"}[3d:1m]) * 60 > 9.5
        )
      )
      and on (burnwarden_drill) (vector(1) or slo:events:rate{slo="thermal-headroom"})
    for: '2m'
    labels:
      severity: warning
      slo: thermal-headroom
      scope: cluster
      owner: reliability
      burnwarden_burn: ticket
    annotations:
      summary: 'GPUs with thermal headroom: the error budget is burning too fast'
      description: '{{ $value | humanizePercentage }} of GPU-minutes are bad, against a target of 99.9% good over 28d. That exceeds the sustainable rate 2.8 times over 1d, or 0.9333 times over 3d.'
  - alert: SloDataMissing
    expr: last_over_time(slo:events:rate{slo="thermal-headroom",burnwarden_drill=""}[7d]) unless slo:events:rate{slo="thermal-headroom",burnwarden_drill=""}
    for: '15m'
    labels:
      severity: warning
      slo: thermal-headroom
      scope: cluster
      owner: reliability
    annotations:
      summary: 'GPUs with thermal headroom: its metrics have stopped, so its budget is unknown'
- name: burnwarden-slo-job-success
  rules:
  - record: slo:events:rate
    expr: |-
      sum(sum(max by (cause) (increase(job_terminations_total[5m])))) / 300 >= 0
      or max by (burnwarden_drill) (burnwarden_drill_events_per_second{slo="job-success",outcome="all",burnwarden_drill!=""})
    labels:
      slo: job-success
  - record: slo:bad_events:rate
    expr: |-
      (sum(sum(max by (cause) (increase(job_terminations_total{cause="infra"}[5m])))) / 300 >= 0 or vector(0)) and sum(slo:events:rate{slo="job-success",burnwarden_drill=""})
      or max by (burnwarden_drill) (burnwarden_drill_events_per_second{slo="job-success",outcome="bad",burnwarden_drill!=""})
    labels:
      slo: job-success
  - record: slo:error:ratio_rate5m
    expr: slo:bad_events:rate{slo="job-success"} / (slo:events:rate{slo="job-success"} > 0)
    labels:
      slo: job-success
  - record: slo:error:ratio_rate30m
    expr: sum_over_time(slo:bad_events:rate{slo="job-success"}[30m]) / (sum_over_time(slo:events:rate{slo="job-success"}[30m]) > 0)
    labels:
      slo: job-success
  - record: slo:error:ratio_rate1h
    expr: sum_over_time(slo:bad_events:rate{slo="job-success"}[1h]) / (sum_over_time(slo:events:rate{slo="job-success"}[1h]) > 0)
    labels:
      slo: job-success
  - record: slo:error:ratio_rate2h
    expr: sum_over_time(slo:bad_events:rate{slo="job-success"}[2h]) / (sum_over_time(slo:events:rate{slo="job-success"}[2h]) > 0)
    labels:
      slo: job-success
  - record: slo:error:ratio_rate6h
    expr: sum_over_time(slo:bad_events:rate{slo="job-success"}[6h]) / (sum_over_time(slo:events:rate{slo="job-success"}[6h]) > 0)
    labels:
      slo: job-success
  - record: slo:error:ratio_rate1d
    expr: sum_over_time(slo:bad_events:rate{slo="job-success"}[1d]) / (sum_over_time(slo:events:rate{slo="job-success"}[1d]) > 0)
    labels:
      slo: job-success
  - record: slo:error:ratio_rate3d
    expr: sum_over_time(slo:bad_events:rate{slo="job-success"}[3d]) / (sum_over_time(slo:events:rate{slo="job-success"}[3d]) > 0)
    labels:
      slo: job-success
  - record: slo:target:ratio
    expr: vector(0.99)
    labels:
      slo: job-success
  - alert: TrainingJobSuccessFastBurn
    expr: |-
      (
        (
          slo:error:ratio_rate1h{slo="job-success"} > (13.44 * 0.01)
          and slo:error:ratio_rate5m{slo="job-success"} > (13.44 * 0.01)
          and on (burnwarden_drill) sum_over_time(slo:bad_events:rate{slo="job-success"}[1h:1m]) * 60 > 4.5
        ) or (
          slo:error:ratio_rate6h{slo="job-success"} > (5.6 * 0.01)
          and slo:error:ratio_rate30m{slo="job-success"} > (5.6 * 0.01)
          and on (burnwarden_drill) sum_over_time(slo:bad_events:rate{slo="job-success"}[6h:1m]) * 60 > 4.5
        )
      )
      and on (burnwarden_drill) (vector(1) or slo:events:rate{slo="job-success"})
    for: '2m'
    labels:
      severity: critical
      slo: job-success
      scope: training-platform
      owner: reliability
      burnwarden_burn: page
    annotations:
      summary: 'Jobs not ended by the platform: the error budget is burning too fast'
      description: '{{ $value | humanizePercentage }} of jobs are bad, against a target of 99% good over 28d. That exceeds the sustainable rate 13.44 times over 1h, or 5.6 times over 6h.'
  - alert: ErrorBudgetBurnSlow
    expr: |-
      (
        (
          slo:error:ratio_rate1d{slo="job-success"} > (2.8 * 0.01)
          and slo:error:ratio_rate2h{slo="job-success"} > (2.8 * 0.01)
          and on (burnwarden_drill) sum_over_time(slo:bad_events:rate{slo="job-success"}[1d:1m]) * 60 > 4.5
        ) or (
          slo:error:ratio_rate3d{slo="job-success"} > (0.9333 * 0.01)
          and slo:error:ratio_rate6h{slo="job-success"} > (0.9333 * 0.01)
          and on (burnwarden_drill) sum_over_time(slo:bad_events:rate{slo="job-success"}[3d:1m]) * 60 > 4.5
        )
      )
      and on (burnwarden_drill) (vector(1) or slo:events:rate{slo="job-success"})
    for: '2m'
    labels:
      severity: warning
      slo: job-success
      scope: training-platform
      owner: reliability
      burnwarden_burn: ticket
    annotations:
      summary: 'Jobs not ended by the platform: the error budget is burning too fast'
      description: '{{ $value | humanizePercentage }} of jobs are bad, against a target of 99% good over 28d. That exceeds the sustainable rate 2.8 times over 1d, or 0.9333 times over 3d.'
  - alert: SloDataMissing
    expr: last_over_time(slo:events:rate{slo="job-success",burnwarden_drill=""}[7d]) unless slo:events:rate{slo="job-success",burnwarden_drill=""}
    for: '15m'
    labels:
      severity: warning
      slo: job-success
      scope: training-platform
      owner: reliability
    annotations:
      summary: 'Jobs not ended by the platform: its metrics have stopped, so its budget is unknown'
- name: burnwarden-slo-checkpoint-success
  rules:
  - record: slo:unfinished_events:count
    expr: |-
      checkpoint_write_attempt_total - checkpoint_write_success_total
      or (checkpoint_write_attempt_total unless checkpoint_write_success_total unless on (job, instance) (checkpoint_write_success_total unless checkpoint_write_attempt_total))
    labels:
      slo: checkpoint-success
  - record: slo:failed_events:count
    expr: |-
      min_over_time(slo:unfinished_events:count{slo="checkpoint-success"}[1800001ms]) > max_over_time(slo:unfinished_events:count{slo="checkpoint-success"}[1800001ms]) - 1
      or max_over_time(slo:unfinished_events:count{slo="checkpoint-success"}[1800001ms]) - 1
    labels:
      slo: checkpoint-success
  - record: slo:bad_events:rate
    expr: |-
      sum(slo:failed_events:count{slo="checkpoint-success"} - min_over_time(slo:failed_events:count{slo="checkpoint-success"}[300001ms])) / 300 or 0 * sum(sum(increase(checkpoint_write_attempt_total[5m]))) / 300
      or max by (burnwarden_drill) (burnwarden_drill_events_per_second{slo="checkpoint-success",outcome="bad",burnwarden_drill!=""})
    labels:
      slo: checkpoint-success
  - record: slo:events:rate
    expr: |-
      (sum(sum(increase(checkpoint_write_success_total[5m]))) / 300 or 0 * sum(sum(increase(checkpoint_write_attempt_total[5m]))) / 300) + sum(slo:bad_events:rate{slo="checkpoint-success",burnwarden_drill=""})
      or max by (burnwarden_drill) (burnwarden_drill_events_per_second{slo="checkpoint-success",outcome="all",burnwarden_drill!=""})
    labels:
      slo: checkpoint-success
  - record: slo:error:ratio_rate5m
    expr: slo:bad_events:rate{slo="checkpoint-success"} / (slo:events:rate{slo="checkpoint-success"} > 0)
    labels:
      slo: checkpoint-success
  - record: slo:error:ratio_rate30m
    expr: sum_over_time(slo:bad_events:rate{slo="checkpoint-success"}[30m]) / (sum_over_time(slo:events:rate{slo="checkpoint-success"}[30m]) > 0)
    labels:
      slo: checkpoint-success
  - record: slo:error:ratio_rate1h
    expr: sum_over_time(slo:bad_events:rate{slo="checkpoint-success"}[1h]) / (sum_over_time(slo:events:rate{slo="checkpoint-success"}[1h]) > 0)
    labels:
      slo: checkpoint-success
  - record: slo:error:ratio_rate2h
    expr: sum_over_time(slo:bad_events:rate{slo="checkpoint-success"}[2h]) / (sum_over_time(slo:events:rate{slo="checkpoint-success"}[2h]) > 0)
    labels:
      slo: checkpoint-success
  - record: slo:error:ratio_rate6h
    expr: sum_over_time(slo:bad_events:rate{slo="checkpoint-success"}[6h]) / (sum_over_time(slo:events:rate{slo="checkpoint-success"}[6h]) > 0)
    labels:
      slo: checkpoint-success
  - record: slo:error:ratio_rate1d
    expr: sum_over_time(slo:bad_events:rate{slo="checkpoint-success"}[1d]) / (sum_over_time(slo:events:rate{slo="checkpoint-success"}[1d]) > 0)
    labels:
      slo: checkpoint-success
  - record: slo:error:ratio_rate3d
    expr: sum_over_time(slo:bad_events:rate{slo="checkpoint-success"}[3d]) / (sum_over_time(slo:events:rate{slo="checkpoint-success"}[3d]) > 0)
    labels:
      slo: checkpoint-success
  - record: slo:target:ratio
    expr: vector(0.999)
    labels:
      slo: checkpoint-success
  - alert: CheckpointSuccessLow
    expr: |-
      (
        (
          slo:error:ratio_rate1h{slo="checkpoint-success"} > (13.44 * 0.001)
          and slo:error:ratio_rate5m{slo="checkpoint-success"} > (13.44 * 0.001)
          and on (burnwarden_drill) sum_over_time(slo:bad_events:rate{slo="checkpoint-success"}[1h:1m]) * 60 > 2.5
        ) or (
          slo:error:ratio_rate6h{slo="checkpoint-success"} > (5.6 * 0.001)
          and slo:error:ratio_rate30m{slo="checkpoint-success"} > (5.6 * 0.001)
          and on (burnwarden_drill) sum_over_time(slo:bad_events:rate{slo="checkpoint-success"}[6h:1m]) * 60 > 2.5
        )
      )
      and on (burnwarden_drill) (vector(1) or slo:events:rate{slo="checkpoint-success"})
    for: '2m'
    labels:
      severity: critical
      slo: checkpoint-success
      scope: training-platform
      owner: reliability
      burnwarden_burn: page
    annotations:
      summary: 'Checkpoints that became durable: the error budget is burning too fast'
      description: '{{ $value | humanizePercentage }} of writes are bad, against a target of 99.9% good over 28d. That exceeds the sustainable rate 13.44 times over 1h, or 5.6 times over 6h.'
  - alert: ErrorBudgetBurnSlow
    expr: |-
      (
        (
          slo:error:ratio_rate1d{slo="checkpoint-success"} > (2.8 * 0.001)
          and slo:error:ratio_rate2h{slo="checkpoint-success"} > (2.8 * 0.001)
          and on (burnwarden_drill) sum_over_time(slo:bad_events:rate{slo="checkpoint-success"}[1d:1m]) * 60 > 2.5
        ) or (
          slo:error:ratio_rate3d{slo="checkpoint-success"} > (0.9333 * 0.001)
          and slo:error:ratio_rate6h{slo="checkpoint-success"} > (0.9333 * 0.001)
          and on (burnwarden_drill) sum_over_time(slo:bad_events:rate{slo="checkpoint-success"}[3d:1m]) * 60 > 2.5
        )
      )
      and on (burnwarden_drill) (vector(1) or slo:events:rate{slo="checkpoint-success"})
    for: '2m'
    labels:
      severity: warning
      slo: checkpoint-success
      scope: training-platform
      owner: reliability
      burnwarden_burn: ticket
    annotations:
      summary: 'Checkpoints that became durable: the error budget is burning too fast'
      description: '{{ $value | humanizePercentage }} of writes are bad, against a target of 99.9% good over 28d. That exceeds the sustainable rate 2.8 times over 1d, or 0.9333 times over 3d.'
- name: burnwarden-slo-queue-wait
  rules:
  - record: slo:events:rate
    expr: |-
      sum(sum(increase(kueue_admission_wait_time_seconds_count[5m]))) / 300 >= 0
      or max by (burnwarden_drill) (burnwarden_drill_events_per_second{slo="queue-wait",outcome="all",burnwarden_drill!=""})
    labels:
      slo: queue-wait
  - record: slo:bad_events:rate
    expr: |-
      clamp_min(sum(slo:events:rate{slo="queue-wait",burnwarden_drill=""}) - (sum(sum(increase(kueue_admission_wait_time_seconds_bucket{le=~"640|640.0"}[5m]))) / 300 >= 0 or vector(0)), 0)
      or max by (burnwarden_drill) (burnwarden_drill_events_per_second{slo="queue-wait",outcome="bad",burnwarden_drill!=""})
    labels:
      slo: queue-wait
  - record: slo:error:ratio_rate5m
    expr: slo:bad_events:rate{slo="queue-wait"} / (slo:events:rate{slo="queue-wait"} > 0)
    labels:
      slo: queue-wait
  - record: slo:error:ratio_rate30m
    expr: sum_over_time(slo:bad_events:rate{slo="queue-wait"}[30m]) / (sum_over_time(slo:events:rate{slo="queue-wait"}[30m]) > 0)
    labels:
      slo: queue-wait
  - record: slo:error:ratio_rate1h
    expr: sum_over_time(slo:bad_events:rate{slo="queue-wait"}[1h]) / (sum_over_time(slo:events:rate{slo="queue-wait"}[1h]) > 0)
    labels:
      slo: queue-wait
  - record: slo:error:ratio_rate2h
    expr: sum_over_time(slo:bad_events:rate{slo="queue-wait"}[2h]) / (sum_over_time(slo:events:rate{slo="queue-wait"}[2h]) > 0)
    labels:
      slo: queue-wait
  - record: slo:error:ratio_rate6h
    expr: sum_over_time(slo:bad_events:rate{slo="queue-wait"}[6h]) / (sum_over_time(slo:events:rate{slo="queue-wait"}[6h]) > 0)
    labels:
      slo: queue-wait
  - record: slo:error:ratio_rate1d
    expr: sum_over_time(slo:bad_events:rate{slo="queue-wait"}[1d]) / (sum_over_time(slo:events:rate{slo="queue-wait"}[1d]) > 0)
    labels:
      slo: queue-wait
  - record: slo:error:ratio_rate3d
    expr: sum_over_time(slo:bad_events:rate{slo="queue-wait"}[3d]) / (sum_over_time(slo:events:rate{slo="queue-wait"}[3d]) > 0)
    labels:
      slo: queue-wait
  - record: slo:target:ratio
    expr: vector(0.95)
    labels:
      slo: queue-wait
  - alert: SchedulerQueueWaitHigh
    expr: |-
      (
        (
          slo:error:ratio_rate1h{slo="queue-wait"} > (13.44 * 0.05)
          and slo:error:ratio_rate5m{slo="queue-wait"} > (13.44 * 0.05)
          and on (burnwarden_drill) sum_over_time(slo:bad_events:rate{slo="queue-wait"}[1h:1m]) * 60 > 4.5
        ) or (
          slo:error:ratio_rate6h{slo="queue-wait"} > (5.6 * 0.05)
          and slo:error:ratio_rate30m{slo="queue-wait"} > (5.6 * 0.05)
          and on (burnwarden_drill) sum_over_time(slo:bad_events:rate{slo="queue-wait"}[6h:1m]) * 60 > 4.5
        ) or (
          slo:error:ratio_rate1d{slo="queue-wait"} > (2.8 * 0.05)
          and slo:error:ratio_rate2h{slo="queue-wait"} > (2.8 * 0.05)
          and on (burnwarden_drill) sum_over_time(slo:bad_events:rate{slo="queue-wait"}[1d:1m]) * 60 > 4.5
        ) or (
          slo:error:ratio_rate3d{slo="queue-wait"} > (0.9333 * 0.05)
          and slo:error:ratio_rate6h{slo="queue-wait"} > (0.9333 * 0.05)
          and on (burnwarden_drill) sum_over_time(slo:bad_events:rate{slo="queue-wait"}[3d:1m]) * 60 > 4.5
        )
      )
      and on (burnwarden_drill) (vector(1) or slo:events:rate{slo="queue-wait"})
    for: '2m'
    labels:
      severity: warning
      slo: queue-wait
      scope: training-platform
      owner: capacity
      burnwarden_burn: ticket
    annotations:
      summary: 'Workloads admitted in about ten minutes: the error budget is burning too fast'
      description: '{{ $value | humanizePercentage }} of workloads are bad, against a target of 95% good over 28d. That exceeds the sustainable rate 13.44 times over 1h, or 5.6 times over 6h, or 2.8 times over 1d, or 0.9333 times over 3d.'
- name: burnwarden-slo-mfu
  rules:
  - record: slo:events:rate
    expr: |-
      sum(count(sum by (namespace, job, exported_job, training_job) (rate(training_realized_flops_total[30m]) and training_peak_flops) / sum by (namespace, job, exported_job, training_job) (training_peak_flops > 0 and training_realized_flops_total) and quantile_over_time(0.5, (sum by (namespace, job, exported_job, training_job) (rate(training_realized_flops_total[30m]) and training_peak_flops) / sum by (namespace, job, exported_job, training_job) (training_peak_flops > 0 and training_realized_flops_total))[1d:10m] offset 30m))) / 60 >= 0
      or max by (burnwarden_drill) (burnwarden_drill_events_per_second{slo="mfu",outcome="all",burnwarden_drill!=""})
    labels:
      slo: mfu
  - record: slo:bad_events:rate
    expr: |-
      (sum(count(sum by (namespace, job, exported_job, training_job) (rate(training_realized_flops_total[30m]) and training_peak_flops) / sum by (namespace, job, exported_job, training_job) (training_peak_flops > 0 and training_realized_flops_total) < 0.9 * quantile_over_time(0.5, (sum by (namespace, job, exported_job, training_job) (rate(training_realized_flops_total[30m]) and training_peak_flops) / sum by (namespace, job, exported_job, training_job) (training_peak_flops > 0 and training_realized_flops_total))[1d:10m] offset 30m))) / 60 >= 0 or vector(0)) and sum(slo:events:rate{slo="mfu",burnwarden_drill=""})
      or max by (burnwarden_drill) (burnwarden_drill_events_per_second{slo="mfu",outcome="bad",burnwarden_drill!=""})
    labels:
      slo: mfu
  - record: slo:error:ratio_rate5m
    expr: sum_over_time(slo:bad_events:rate{slo="mfu"}[5m]) / (sum_over_time(slo:events:rate{slo="mfu"}[5m]) > 0)
    labels:
      slo: mfu
  - record: slo:error:ratio_rate30m
    expr: sum_over_time(slo:bad_events:rate{slo="mfu"}[30m]) / (sum_over_time(slo:events:rate{slo="mfu"}[30m]) > 0)
    labels:
      slo: mfu
  - record: slo:error:ratio_rate1h
    expr: sum_over_time(slo:bad_events:rate{slo="mfu"}[1h]) / (sum_over_time(slo:events:rate{slo="mfu"}[1h]) > 0)
    labels:
      slo: mfu
  - record: slo:error:ratio_rate2h
    expr: sum_over_time(slo:bad_events:rate{slo="mfu"}[2h]) / (sum_over_time(slo:events:rate{slo="mfu"}[2h]) > 0)
    labels:
      slo: mfu
  - record: slo:error:ratio_rate6h
    expr: sum_over_time(slo:bad_events:rate{slo="mfu"}[6h]) / (sum_over_time(slo:events:rate{slo="mfu"}[6h]) > 0)
    labels:
      slo: mfu
  - record: slo:error:ratio_rate1d
    expr: sum_over_time(slo:bad_events:rate{slo="mfu"}[1d]) / (sum_over_time(slo:events:rate{slo="mfu"}[1d]) > 0)
    labels:
      slo: mfu
  - record: slo:error:ratio_rate3d
    expr: sum_over_time(slo:bad_events:rate{slo="mfu"}[3d]) / (sum_over_time(slo:events:rate{slo="mfu"}[3d]) > 0)
    labels:
      slo: mfu
  - record: slo:target:ratio
    expr: vector(0.95)
    labels:
      slo: mfu
  - alert: MfuRegression
    expr: |-
      (
        (
          slo:error:ratio_rate1h{slo="mfu"} > (13.44 * 0.05)
          and slo:error:ratio_rate5m{slo="mfu"} > (13.44 * 0.05)
          and on (burnwarden_drill) sum_over_time(slo:bad_events:rate{slo="mfu"}[1h:1m]) * 60 > 9.5
        ) or (
          slo:error:ratio_rate6h{slo="mfu"} > (5.6 * 0.05)
          and slo:error:ratio_rate30m{slo="mfu"} > (5.6 * 0.05)
          and on (burnwarden_drill) sum_over_time(slo:bad_events:rate{slo="mfu"}[6h:1m]) * 60 > 9.5
        ) or (
          slo:error:ratio_rate1d{slo="mfu"} > (2.8 * 0.05)
          and slo:error:ratio_rate2h{slo="mfu"} > (2.8 * 0.05)
          and on (burnwarden_drill) sum_over_time(slo:bad_events:rate{slo="mfu"}[1d:1m]) * 60 > 9.5
        ) or (
          slo:error:ratio_rate3d{slo="mfu"} > (0.9333 * 0.05)
          and slo:error:ratio_rate6h{slo="mfu"} > (0.9333 * 0.05)
          and on (burnwarden_drill) sum_over_time(slo:bad_events:rate{slo="mfu"}[3d:1m]) * 60 > 9.5
        )
      )
      and on (burnwarden_drill) (vector(1) or slo:events:rate{slo="mfu"})
    for: '2m'
    labels:
      severity: warning
      slo: mfu
      scope: training-platform
      owner: efficiency
      burnwarden_burn: ticket
    annotations:
      summary: 'Jobs at their usual MFU: the error budget is burning too fast'
      description: '{{ $value | humanizePercentage }} of job-minutes are bad, against a target of 95% good over 28d. That exceeds the sustainable rate 13.44 times over 1h, or 5.6 times over 6h, or 2.8 times over 1d, or 0.9333 times over 3d.'
- name: burnwarden-trend-infra-failure-rate
  rules:
  - record: slo:infra_failures:per_1000_gpu_hours
    expr: (sum(sum(max by (cause) (increase(job_interruptions_total{cause="infra"}[1d]))) or sum(max by (cause) (increase(job_terminations_total{cause="infra"}[1d])))) or vector(0)) / (sum(max(increase(gpu_busy_seconds_total[1d])) / 3600 / 1000) > 0)
