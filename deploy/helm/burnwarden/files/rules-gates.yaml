# Written by `burnwarden rules`. Do not edit.
groups:
- name: burnwarden-gates
  rules:
  - record: burnwarden:node_gpus:max
    expr: |-
      max by (node, cluster, burnwarden_drill) (burnwarden_node_gpus > 0)
      or on (node, burnwarden_drill) max by (node, cluster, burnwarden_drill) ((max_over_time(kube_node_status_capacity{resource=~"nvidia_com_gpu|amd_com_gpu"}[1h]) or max by (node, cluster, burnwarden_drill) (max_over_time(kube_node_status_capacity{resource=~"nvidia_com_gpu|amd_com_gpu"}[1d:1h]))) > 0 and on (node) kube_node_status_condition{condition="Ready"})
  - record: burnwarden:node_allocatable_gpus:max
    expr: |-
      max by (node, cluster, burnwarden_drill) (burnwarden_node_allocatable_gpus)
      or on (node, burnwarden_drill) max by (node, cluster, burnwarden_drill) (kube_node_status_allocatable{resource=~"nvidia_com_gpu|amd_com_gpu"})
  - record: burnwarden:node_ready:max
    expr: |-
      max by (node, cluster, burnwarden_drill) (burnwarden_node_ready)
      or on (node, burnwarden_drill) max by (node, cluster, burnwarden_drill) (kube_node_status_condition{condition="Ready",status="true"})
  - record: burnwarden:node_schedulable:max
    expr: |-
      max by (node, cluster, burnwarden_drill) (burnwarden_node_schedulable)
      or on (node, burnwarden_drill) max by (node, cluster, burnwarden_drill) (1 - kube_node_spec_unschedulable)
  - record: slo:gpu_allocatable:ratio
    expr: (sum(burnwarden:node_allocatable_gpus:max{burnwarden_drill=""} and on (node) burnwarden:node_ready:max{burnwarden_drill=""} == 1 unless on (node) burnwarden:node_schedulable:max{burnwarden_drill=""} == 0) or vector(0)) / sum(burnwarden:node_gpus:max{burnwarden_drill=""})
  - record: slo:node_ready:ratio
    expr: (count(burnwarden:node_gpus:max{burnwarden_drill=""} and on (node) burnwarden:node_ready:max{burnwarden_drill=""} == 1) or vector(0)) / count(burnwarden:node_gpus:max{burnwarden_drill=""})
  - record: burnwarden:node_reporting_gpus:count
    expr: max by (node, cluster, burnwarden_drill) (label_replace(label_join(count by (node, Hostname, hostname, instance, cluster, burnwarden_drill) (group by (node, Hostname, hostname, instance, cluster, burnwarden_drill, gpu) (DCGM_FI_DEV_GPU_TEMP_CELSIUS or DCGM_FI_DEV_GPU_TEMP or label_replace(amd_gpu_junction_temperature{gpu_id!="",gpu_partition_id!~"[1-9].*"}, "gpu", "$1", "gpu_id", "(.+)") or label_replace(gpu_junction_temperature{gpu_id!="",gpu_partition_id!~"[1-9].*"}, "gpu", "$1", "gpu_id", "(.+)") or label_replace(amd_gpu_edge_temperature{gpu_id!="",gpu_partition_id!~"[1-9].*"}, "gpu", "$1", "gpu_id", "(.+)") or label_replace(gpu_edge_temperature{gpu_id!="",gpu_partition_id!~"[1-9].*"}, "gpu", "$1", "gpu_id", "(.+)"))), "names", "\t", "node", "Hostname", "hostname", "instance"), "node", "$1", "names", "\t*([^\t]*).*"))
  - record: burnwarden:gpu_xid:showing
    expr: count_values by (node, cluster, burnwarden_drill, gpu, UUID) ("xid", label_replace(label_join(((DCGM_FI_DEV_XID_ERROR < 1000 or DCGM_FI_DEV_XID_ERRORS < 1000)) > 0, "names", "\t", "node", "Hostname", "hostname", "instance"), "node", "$1", "names", "\t*([^\t]*).*"))
  - record: burnwarden:gpu_xid:recent
    expr: |-
      ((burnwarden:gpu_xid:showing
      or count_values by (node, cluster, burnwarden_drill, gpu, UUID) ("xid", label_replace(label_join(((max_over_time(DCGM_FI_DEV_XID_ERROR{burnwarden_drill=""}[5m]) < 1000 or max_over_time(DCGM_FI_DEV_XID_ERRORS{burnwarden_drill=""}[5m]) < 1000)) > 0, "names", "\t", "node", "Hostname", "hostname", "instance"), "node", "$1", "names", "\t*([^\t]*).*"))
      or max by (node, cluster, burnwarden_drill, gpu, UUID, xid) (label_replace(label_join(max_over_time(count_values by (node, Hostname, hostname, instance, cluster, burnwarden_drill, gpu, UUID, device, port) ("xid", (DCGM_FI_DEV_XID_ERROR{burnwarden_drill="",err_code=""} < 1000 or DCGM_FI_DEV_XID_ERRORS{burnwarden_drill="",err_code=""} < 1000) > 0)[5m:10s]), "names", "\t", "node", "Hostname", "hostname", "instance"), "node", "$1", "names", "\t*([^\t]*).*")))
      unless count_values by (node, cluster, burnwarden_drill, gpu, UUID) ("xid", label_replace(label_join(((DCGM_FI_DEV_XID_ERROR offset 15m < 1000 or DCGM_FI_DEV_XID_ERRORS offset 15m < 1000) or ((last_over_time(DCGM_FI_DEV_XID_ERROR[1d:3h] offset 15m) < 1000 or last_over_time(DCGM_FI_DEV_XID_ERRORS[1d:3h] offset 15m) < 1000) unless on (UUID, burnwarden_drill) (DCGM_FI_DEV_GPU_TEMP_CELSIUS offset 15m or DCGM_FI_DEV_GPU_TEMP offset 15m))) > 0, "names", "\t", "node", "Hostname", "hostname", "instance"), "node", "$1", "names", "\t*([^\t]*).*")))
      or max by (node, cluster, burnwarden_drill, gpu, UUID, xid) (label_replace(label_join((DCGM_EXP_XID_ERRORS_COUNT < 2147483632) > 0, "names", "\t", "node", "Hostname", "hostname", "instance"), "node", "$1", "names", "\t*([^\t]*).*"))
      or (max by (node, cluster, burnwarden_drill, gpu, UUID, xid) (label_replace(label_join((DCGM_EXP_XID_ERRORS_TOTAL < 2147483632) > 0, "names", "\t", "node", "Hostname", "hostname", "instance"), "node", "$1", "names", "\t*([^\t]*).*")) unless max by (node, cluster, burnwarden_drill, gpu, UUID, xid) (label_replace(label_join((DCGM_EXP_XID_ERRORS_TOTAL < 2147483632) > 0, "names", "\t", "node", "Hostname", "hostname", "instance"), "node", "$1", "names", "\t*([^\t]*).*")) == max by (node, cluster, burnwarden_drill, gpu, UUID, xid) (label_replace(label_join((DCGM_EXP_XID_ERRORS_TOTAL offset 15m or last_over_time(DCGM_EXP_XID_ERRORS_TOTAL[1d:3h] offset 15m)), "names", "\t", "node", "Hostname", "hostname", "instance"), "node", "$1", "names", "\t*([^\t]*).*")))
  - record: burnwarden:gpu_xid:since_timestamp_seconds
    expr: |-
      (burnwarden:gpu_xid:since_timestamp_seconds and burnwarden:gpu_xid:showing)
      or (burnwarden:gpu_xid:since_timestamp_seconds unless on (UUID) (DCGM_FI_DEV_GPU_TEMP_CELSIUS{burnwarden_drill=""} or DCGM_FI_DEV_GPU_TEMP{burnwarden_drill=""}) and on (node) burnwarden:node_gpus:max)
      or 0 * burnwarden:gpu_xid:showing{xid=~"46|48|54|62|64|74|79|95|109|110|119|120|136|140|143|151|155|156|158",burnwarden_drill=""} + time()
  - record: burnwarden:node_repaired_timestamp_seconds:max
    expr: max by (node) (max_over_time(burnwarden_node_repaired_timestamp_seconds[1h]))
  - alert: GpuXidFatal
    expr: |-
      ((burnwarden:gpu_xid:recent{xid=~"46|48|54|62|64|74|79|95|109|110|119|120|136|140|143|151|155|156|158"}
      or (burnwarden:gpu_xid:showing and on (node, UUID, xid, burnwarden_drill) ALERTS{alertname="GpuXidFatal"}))
      unless on (node, burnwarden_drill) burnwarden:node_repaired_timestamp_seconds:max)
      or (group by (node, cluster, burnwarden_drill, gpu, UUID, xid) ((burnwarden:gpu_xid:recent{xid=~"46|48|54|62|64|74|79|95|109|110|119|120|136|140|143|151|155|156|158",burnwarden_drill=""} and on (node) time() - burnwarden:node_repaired_timestamp_seconds:max > 1200 unless burnwarden:gpu_xid:since_timestamp_seconds <= on (node) group_left () burnwarden:node_repaired_timestamp_seconds:max)
      or (burnwarden:gpu_xid:since_timestamp_seconds > on (node) group_left () burnwarden:node_repaired_timestamp_seconds:max and on (node) time() - burnwarden:node_repaired_timestamp_seconds:max < 3600)
      or (((max by (node, cluster, burnwarden_drill, gpu, UUID, xid) (label_replace(label_join((DCGM_EXP_XID_ERRORS_TOTAL{xid=~"46|48|54|62|64|74|79|95|109|110|119|120|136|140|143|151|155|156|158",burnwarden_drill=""} < 2147483632) > 0, "names", "\t", "node", "Hostname", "hostname", "instance"), "node", "$1", "names", "\t*([^\t]*).*")) unless max by (node, cluster, burnwarden_drill, gpu, UUID, xid) (label_replace(label_join((DCGM_EXP_XID_ERRORS_TOTAL{xid=~"46|48|54|62|64|74|79|95|109|110|119|120|136|140|143|151|155|156|158",burnwarden_drill=""} < 2147483632) > 0, "names", "\t", "node", "Hostname", "hostname", "instance"), "node", "$1", "names", "\t*([^\t]*).*")) == max by (node, cluster, burnwarden_drill, gpu, UUID, xid) (label_replace(label_join((last_over_time(DCGM_EXP_XID_ERRORS_TOTAL{xid=~"46|48|54|62|64|74|79|95|109|110|119|120|136|140|143|151|155|156|158",burnwarden_drill=""}[1h] offset 120s)), "names", "\t", "node", "Hostname", "hostname", "instance"), "node", "$1", "names", "\t*([^\t]*).*")))
      or (max by (node, cluster, burnwarden_drill, gpu, UUID, xid) (label_replace(label_join((DCGM_EXP_XID_ERRORS_COUNT{xid=~"46|48|54|62|64|74|79|95|109|110|119|120|136|140|143|151|155|156|158",burnwarden_drill=""} < 2147483632) > 0, "names", "\t", "node", "Hostname", "hostname", "instance"), "node", "$1", "names", "\t*([^\t]*).*")) unless max by (node, cluster, burnwarden_drill, gpu, UUID, xid) (label_replace(label_join((DCGM_EXP_XID_ERRORS_COUNT{xid=~"46|48|54|62|64|74|79|95|109|110|119|120|136|140|143|151|155|156|158",burnwarden_drill=""} < 2147483632) > 0, "names", "\t", "node", "Hostname", "hostname", "instance"), "node", "$1", "names", "\t*([^\t]*).*")) <= max by (node, cluster, burnwarden_drill, gpu, UUID, xid) (label_replace(label_join((last_over_time(DCGM_EXP_XID_ERRORS_COUNT{xid=~"46|48|54|62|64|74|79|95|109|110|119|120|136|140|143|151|155|156|158",burnwarden_drill=""}[1h] offset 120s)), "names", "\t", "node", "Hostname", "hostname", "instance"), "node", "$1", "names", "\t*([^\t]*).*")))) and on (node) time() - burnwarden:node_repaired_timestamp_seconds:max > 120)) * on (node) group_left (repaired_at) count_values by (node) ("repaired_at", burnwarden:node_repaired_timestamp_seconds:max)
      or ((burnwarden:gpu_xid:recent{xid=~"46|48|54|62|64|74|79|95|109|110|119|120|136|140|143|151|155|156|158",burnwarden_drill=""} or burnwarden:gpu_xid:showing{xid=~"46|48|54|62|64|74|79|95|109|110|119|120|136|140|143|151|155|156|158",burnwarden_drill=""}) * on (node) group_left (repaired_at) count_values by (node) ("repaired_at", burnwarden:node_repaired_timestamp_seconds:max) and on (node, UUID, xid, repaired_at) ALERTS{alertname="GpuXidFatal"}))
    labels:
      severity: critical
    annotations:
      summary: GPU {{ $labels.gpu }} on {{ $labels.node }} reported XID {{ $labels.xid }}
  - alert: GpuXidNeedsReview
    expr: burnwarden:gpu_xid:recent{xid!~"46|48|54|62|64|74|79|95|109|110|119|120|136|140|143|151|155|156|158|8|11|13|25|31|32|39|40|41|60|6[89]|7[0-2]|7[5-7]|80|8[2-6]|8[89]|94|9[6-9]|10[0-5]|12[6-9]|13[0-5]|139|37|38|43|44|63|66|67|92|93|106|107|121|137|141|152|153|157|160|161|0|45"}
    labels:
      severity: warning
    annotations:
      summary: GPU {{ $labels.gpu }} on {{ $labels.node }} reported XID {{ $labels.xid }}
  - alert: GpuThermalHeadroomCritical
    expr: |-
      max by (node, cluster, burnwarden_drill, gpu, UUID) (label_replace(label_join(max by (node, Hostname, hostname, instance, cluster, burnwarden_drill, gpu, UUID, device, port) (DCGM_FI_DEV_GPU_TEMP_CELSIUS > 0 < 150 or DCGM_FI_DEV_GPU_TEMP > 0 < 150)
      >= min by (node, Hostname, hostname, instance, cluster, burnwarden_drill, gpu, UUID, device, port) (DCGM_FI_DEV_GPU_TEMP_SLOWDOWN_CELSIUS > 0 < 150 or DCGM_FI_DEV_SLOWDOWN_TEMP > 0 < 150) - 2
      or ((DCGM_FI_DEV_GPU_TEMP_CELSIUS > 0 < 150 or DCGM_FI_DEV_GPU_TEMP > 0 < 150) > 87 unless on (node, Hostname, hostname, instance, cluster, burnwarden_drill, gpu, UUID, device, port) (DCGM_FI_DEV_GPU_TEMP_SLOWDOWN_CELSIUS > 0 < 150 or DCGM_FI_DEV_SLOWDOWN_TEMP > 0 < 150))
      or (label_replace(amd_gpu_junction_temperature{gpu_id!="",gpu_partition_id!~"[1-9].*"} > 0 < 150, "gpu", "$1", "gpu_id", "(.+)") or label_replace(gpu_junction_temperature{gpu_id!="",gpu_partition_id!~"[1-9].*"} > 0 < 150, "gpu", "$1", "gpu_id", "(.+)") or label_replace(amd_gpu_edge_temperature{gpu_id!="",gpu_partition_id!~"[1-9].*"} > 0 < 150, "gpu", "$1", "gpu_id", "(.+)") or label_replace(gpu_edge_temperature{gpu_id!="",gpu_partition_id!~"[1-9].*"} > 0 < 150, "gpu", "$1", "gpu_id", "(.+)")) > 98, "names", "\t", "node", "Hostname", "hostname", "instance"), "node", "$1", "names", "\t*([^\t]*).*"))
    for: '2m'
    labels:
      severity: critical
    annotations:
      summary: GPU {{ $labels.gpu }} on {{ $labels.node }} is at {{ $value }} °C
  - alert: GpuRowRemapFailure
    expr: max by (node, cluster, burnwarden_drill, gpu, UUID) (label_replace(label_join((DCGM_FI_DEV_ROW_REMAP_FAILED < 2147483632 or DCGM_FI_DEV_ROW_REMAP_FAILURE < 2147483632) > 0, "names", "\t", "node", "Hostname", "hostname", "instance"), "node", "$1", "names", "\t*([^\t]*).*"))
    for: '1m'
    labels:
      severity: critical
    annotations:
      summary: GPU {{ $labels.gpu }} on {{ $labels.node }} failed to remap a memory row
  - alert: GpuRowRemapPending
    expr: max by (node, cluster, burnwarden_drill, gpu, UUID) (label_replace(label_join((DCGM_FI_DEV_ROW_REMAP_PENDING < 2147483632) > 0, "names", "\t", "node", "Hostname", "hostname", "instance"), "node", "$1", "names", "\t*([^\t]*).*"))
    for: '5m'
    labels:
      severity: warning
    annotations:
      summary: GPU {{ $labels.gpu }} on {{ $labels.node }} needs a reset to remap a row
  - alert: GpuUncorrectableEcc
    expr: |-
      max by (node, cluster, burnwarden_drill, gpu, UUID) (label_replace(label_join(max by (node, Hostname, hostname, instance, cluster, burnwarden_drill, gpu, UUID, device, port) (DCGM_FI_DEV_ROW_REMAP_UNCORRECTABLE_TOTAL < 2147483632 or DCGM_FI_DEV_UNCORRECTABLE_REMAPPED_ROWS < 2147483632) - min by (node, Hostname, hostname, instance, cluster, burnwarden_drill, gpu, UUID, device, port) (min_over_time(DCGM_FI_DEV_ROW_REMAP_UNCORRECTABLE_TOTAL[15m]) or min_over_time(DCGM_FI_DEV_UNCORRECTABLE_REMAPPED_ROWS[15m])) > 0
      or max by (node, Hostname, hostname, instance, cluster, burnwarden_drill, gpu, UUID, device, port) (DCGM_FI_DEV_ECC_DBE_VOL_TOTAL < 2147483632) - min by (node, Hostname, hostname, instance, cluster, burnwarden_drill, gpu, UUID, device, port) (min_over_time(DCGM_FI_DEV_ECC_DBE_VOL_TOTAL[15m])) > 0
      or max by (node, Hostname, hostname, instance, cluster, burnwarden_drill, gpu, UUID, device, port) (label_replace(amd_gpu_ecc_uncorrect_total{gpu_id!=""} < 2147483632, "gpu", "$1", "gpu_id", "(.+)") or label_replace(gpu_ecc_uncorrect_total{gpu_id!=""} < 2147483632, "gpu", "$1", "gpu_id", "(.+)")) - min by (node, Hostname, hostname, instance, cluster, burnwarden_drill, gpu, UUID, device, port) (label_replace(min_over_time(amd_gpu_ecc_uncorrect_total{gpu_id!=""}[15m]), "gpu", "$1", "gpu_id", "(.+)") or label_replace(min_over_time(gpu_ecc_uncorrect_total{gpu_id!=""}[15m]), "gpu", "$1", "gpu_id", "(.+)")) > 0, "names", "\t", "node", "Hostname", "hostname", "instance"), "node", "$1", "names", "\t*([^\t]*).*"))
    labels:
      severity: critical
    annotations:
      summary: GPU {{ $labels.gpu }} on {{ $labels.node }} had an uncorrectable memory error
  - alert: GpuNvlinkErrors
    expr: |-
      max by (node, cluster, burnwarden_drill, gpu, UUID) (label_replace(label_join(max by (node, Hostname, hostname, instance, cluster, burnwarden_drill, gpu, UUID, device, port) (DCGM_FI_DEV_NVLINK_RECOVERY_ERROR_TOTAL < 2147483632 or DCGM_FI_DEV_NVLINK_RECOVERY_ERROR_COUNT_TOTAL < 2147483632) - min by (node, Hostname, hostname, instance, cluster, burnwarden_drill, gpu, UUID, device, port) (min_over_time(DCGM_FI_DEV_NVLINK_RECOVERY_ERROR_TOTAL[15m]) or min_over_time(DCGM_FI_DEV_NVLINK_RECOVERY_ERROR_COUNT_TOTAL[15m])) > 0
      or max by (node, Hostname, hostname, instance, cluster, burnwarden_drill, gpu, UUID, device, port) (DCGM_FI_DEV_NVLINK_RECOVERY_TOTAL < 2147483632 or DCGM_FI_DEV_NVLINK_ERROR_DL_RECOVERY < 2147483632) - min by (node, Hostname, hostname, instance, cluster, burnwarden_drill, gpu, UUID, device, port) (min_over_time(DCGM_FI_DEV_NVLINK_RECOVERY_TOTAL[15m]) or min_over_time(DCGM_FI_DEV_NVLINK_ERROR_DL_RECOVERY[15m])) > 0
      or max by (node, Hostname, hostname, instance, cluster, burnwarden_drill, gpu, UUID, device, port) (DCGM_FI_DEV_NVLINK_RECOVERY_EVENT_TOTAL < 2147483632 or DCGM_FI_DEV_NVLINK_COUNT_LINK_RECOVERY_EVENTS < 2147483632) - min by (node, Hostname, hostname, instance, cluster, burnwarden_drill, gpu, UUID, device, port) (min_over_time(DCGM_FI_DEV_NVLINK_RECOVERY_EVENT_TOTAL[15m]) or min_over_time(DCGM_FI_DEV_NVLINK_COUNT_LINK_RECOVERY_EVENTS[15m])) > 0
      or max by (node, Hostname, hostname, instance, cluster, burnwarden_drill, gpu, UUID, device, port) (DCGM_FI_DEV_NVLINK_CRC_FLIT_ERROR_TOTAL < 2147483632 or DCGM_FI_DEV_NVLINK_CRC_FLIT_ERROR_COUNT_TOTAL < 2147483632) - min by (node, Hostname, hostname, instance, cluster, burnwarden_drill, gpu, UUID, device, port) (min_over_time(DCGM_FI_DEV_NVLINK_CRC_FLIT_ERROR_TOTAL[15m]) or min_over_time(DCGM_FI_DEV_NVLINK_CRC_FLIT_ERROR_COUNT_TOTAL[15m])) > 1000
      or max by (node, Hostname, hostname, instance, cluster, burnwarden_drill, gpu, UUID, device, port) (DCGM_FI_DEV_NVLINK_CRC_DATA_ERROR_TOTAL < 2147483632 or DCGM_FI_DEV_NVLINK_CRC_DATA_ERROR_COUNT_TOTAL < 2147483632) - min by (node, Hostname, hostname, instance, cluster, burnwarden_drill, gpu, UUID, device, port) (min_over_time(DCGM_FI_DEV_NVLINK_CRC_DATA_ERROR_TOTAL[15m]) or min_over_time(DCGM_FI_DEV_NVLINK_CRC_DATA_ERROR_COUNT_TOTAL[15m])) > 1000
      or max by (node, Hostname, hostname, instance, cluster, burnwarden_drill, gpu, UUID, device, port) (DCGM_FI_DEV_NVLINK_REPLAY_ERROR_TOTAL < 2147483632 or DCGM_FI_DEV_NVLINK_REPLAY_ERROR_COUNT_TOTAL < 2147483632) - min by (node, Hostname, hostname, instance, cluster, burnwarden_drill, gpu, UUID, device, port) (min_over_time(DCGM_FI_DEV_NVLINK_REPLAY_ERROR_TOTAL[15m]) or min_over_time(DCGM_FI_DEV_NVLINK_REPLAY_ERROR_COUNT_TOTAL[15m])) > 1000
      or max by (node, Hostname, hostname, instance, cluster, burnwarden_drill, gpu, UUID, device, port) (DCGM_FI_DEV_NVLINK_CRC_ERROR_TOTAL < 2147483632 or DCGM_FI_DEV_NVLINK_ERROR_DL_CRC < 2147483632) - min by (node, Hostname, hostname, instance, cluster, burnwarden_drill, gpu, UUID, device, port) (min_over_time(DCGM_FI_DEV_NVLINK_CRC_ERROR_TOTAL[15m]) or min_over_time(DCGM_FI_DEV_NVLINK_ERROR_DL_CRC[15m])) > 1000
      or max by (node, Hostname, hostname, instance, cluster, burnwarden_drill, gpu, UUID, device, port) (DCGM_FI_DEV_NVLINK_REPLAY_TOTAL < 2147483632 or DCGM_FI_DEV_NVLINK_ERROR_DL_REPLAY < 2147483632) - min by (node, Hostname, hostname, instance, cluster, burnwarden_drill, gpu, UUID, device, port) (min_over_time(DCGM_FI_DEV_NVLINK_REPLAY_TOTAL[15m]) or min_over_time(DCGM_FI_DEV_NVLINK_ERROR_DL_REPLAY[15m])) > 1000, "names", "\t", "node", "Hostname", "hostname", "instance"), "node", "$1", "names", "\t*([^\t]*).*"))
    for: '2m'
    labels:
      severity: critical
    annotations:
      summary: GPU {{ $labels.gpu }} on {{ $labels.node }} has a failing NVLink
  - alert: AmdGpuUnhealthy
    expr: max by (node, cluster, burnwarden_drill, gpu, UUID) (label_replace(label_join((label_replace(amd_gpu_health{gpu_id!=""}, "gpu", "$1", "gpu_id", "(.+)") or label_replace(gpu_health{gpu_id!=""}, "gpu", "$1", "gpu_id", "(.+)")) == 0, "names", "\t", "node", "Hostname", "hostname", "instance"), "node", "$1", "names", "\t*([^\t]*).*"))
    for: '2m'
    labels:
      severity: critical
    annotations:
      summary: AMD's exporter reports GPU {{ $labels.gpu }} on {{ $labels.node }} as unhealthy
  - alert: GpuSilentDataCorruption
    expr: |-
      max by (node, cluster, burnwarden_drill, gpu, UUID) (label_replace(label_join(max by (node, Hostname, hostname, instance, cluster, burnwarden_drill, gpu, UUID, device, port) (gpu_silent_corruption_total) - min by (node, Hostname, hostname, instance, cluster, burnwarden_drill, gpu, UUID, device, port) (min_over_time(gpu_silent_corruption_total[15m])) > 0, "names", "\t", "node", "Hostname", "hostname", "instance"), "node", "$1", "names", "\t*([^\t]*).*"))
      or (max by (node, cluster, burnwarden_drill, gpu, UUID) (label_replace(label_join(gpu_silent_corruption_total > 0, "names", "\t", "node", "Hostname", "hostname", "instance"), "node", "$1", "names", "\t*([^\t]*).*"))
      unless max by (node, cluster, burnwarden_drill, gpu, UUID) (label_replace(label_join(gpu_silent_corruption_total offset 15m or last_over_time(gpu_silent_corruption_total[1d:3h] offset 15m), "names", "\t", "node", "Hostname", "hostname", "instance"), "node", "$1", "names", "\t*([^\t]*).*")))
    labels:
      severity: critical
    annotations:
      summary: '{{ $labels.node }} computed a wrong result'
  - alert: GpuMissing
    expr: |-
      max by (node, cluster, burnwarden_drill) (label_replace(max_over_time(burnwarden:node_reporting_gpus:count[1h]), "recent", "yes", "", "") or max_over_time(burnwarden:node_reporting_gpus:count[1d:30m])) - burnwarden:node_reporting_gpus:count > 0
      or (burnwarden:node_gpus:max - burnwarden:node_allocatable_gpus:max > 0 and burnwarden:node_ready:max == 1 and max_over_time(burnwarden:node_allocatable_gpus:max[1h]) > 0 unless (burnwarden:node_allocatable_gpus:max == 0 and min_over_time(burnwarden:node_ready:max[20m]) == 0))
    for: '5m'
    labels:
      severity: critical
    annotations:
      summary: '{{ $labels.node }} has lost {{ $value }} of its GPUs'
  - alert: GpuNodeNotReady
    expr: burnwarden:node_ready:max == 0 and burnwarden:node_gpus:max
    for: '5m'
    labels:
      severity: critical
    annotations:
      summary: '{{ $labels.node }} is not ready'
  - alert: InfinibandLinkDown
    expr: max by (node, cluster, burnwarden_drill, device, port) (label_replace(label_join(node_infiniband_state_id < 4 and on (node, Hostname, hostname, instance, cluster, burnwarden_drill, gpu, UUID, device, port) (max_over_time(node_infiniband_state_id[1h]) >= 4 or max_over_time(node_infiniband_state_id[1d:30m]) >= 4), "names", "\t", "node", "Hostname", "hostname", "instance"), "node", "$1", "names", "\t*([^\t]*).*"))
    for: '2m'
    labels:
      severity: critical
    annotations:
      summary: '{{ $labels.device }} port {{ $labels.port }} on {{ $labels.node }} is down'
  - alert: InfinibandLinkFlapping
    expr: max by (node, cluster, burnwarden_drill, device, port) (label_replace(label_join(max by (node, Hostname, hostname, instance, cluster, burnwarden_drill, gpu, UUID, device, port) (node_infiniband_link_downed_total) - min by (node, Hostname, hostname, instance, cluster, burnwarden_drill, gpu, UUID, device, port) (min_over_time(node_infiniband_link_downed_total[30m])) >= 3, "names", "\t", "node", "Hostname", "hostname", "instance"), "node", "$1", "names", "\t*([^\t]*).*"))
    labels:
      severity: critical
    annotations:
      summary: '{{ $labels.device }} port {{ $labels.port }} on {{ $labels.node }} dropped {{ $value }} times in 30m'
  - record: burnwarden:node_exporter_silent:info
    expr: |-
      group by (node, cluster, burnwarden_drill) ((max by (node, cluster, burnwarden_drill) (label_replace(max_over_time(burnwarden:node_reporting_gpus:count{burnwarden_drill=""}[1h]), "recent", "yes", "", "") or max_over_time(burnwarden:node_reporting_gpus:count{burnwarden_drill=""}[1d:30m])) or (burnwarden:node_exporter_silent:info and on (node) burnwarden:node_gpus:max{burnwarden_drill=""})) unless burnwarden:node_reporting_gpus:count{burnwarden_drill=""})
      and on (node) burnwarden:node_ready:max{burnwarden_drill=""} == 1
      unless on (node) burnwarden_node_planned == 1
      unless on (node) (burnwarden:node_allocatable_gpus:max == 0 and min_over_time(burnwarden:node_ready:max[20m]) == 0)
  - alert: GpuExporterSilent
    expr: burnwarden:node_exporter_silent:info and on (cluster) (count by (cluster) (burnwarden:node_exporter_silent:info) <= clamp_min(0.02 * count by (cluster) (burnwarden:node_reporting_gpus:count{burnwarden_drill=""}), 1))
    for: '15m'
    labels:
      severity: critical
    annotations:
      summary: '{{ $labels.node }} is ready, but its GPU exporter is silent'
  - alert: GpuMetricsMissing
    expr: |-
      (burnwarden:node_exporter_silent:info and on () burnwarden:node_reporting_gpus:count{burnwarden_drill=""})
      or max by (node, cluster, burnwarden_drill) (label_replace(label_join((DCGM_FI_DEV_GPU_TEMP_CELSIUS{burnwarden_drill=""} or DCGM_FI_DEV_GPU_TEMP{burnwarden_drill=""} or label_replace(amd_gpu_junction_temperature{gpu_id!="",gpu_partition_id!~"[1-9].*",burnwarden_drill=""}, "gpu", "$1", "gpu_id", "(.+)") or label_replace(gpu_junction_temperature{gpu_id!="",gpu_partition_id!~"[1-9].*",burnwarden_drill=""}, "gpu", "$1", "gpu_id", "(.+)") or label_replace(amd_gpu_edge_temperature{gpu_id!="",gpu_partition_id!~"[1-9].*",burnwarden_drill=""}, "gpu", "$1", "gpu_id", "(.+)") or label_replace(gpu_edge_temperature{gpu_id!="",gpu_partition_id!~"[1-9].*",burnwarden_drill=""}, "gpu", "$1", "gpu_id", "(.+)")) unless on (node, Hostname, hostname, instance, cluster, burnwarden_drill, gpu, UUID, device, port) (DCGM_FI_DEV_GPU_TEMP_CELSIUS{burnwarden_drill=""} > 0 < 150 or DCGM_FI_DEV_GPU_TEMP{burnwarden_drill=""} > 0 < 150 or label_replace(amd_gpu_junction_temperature{gpu_id!="",gpu_partition_id!~"[1-9].*",burnwarden_drill=""} > 0 < 150, "gpu", "$1", "gpu_id", "(.+)") or label_replace(gpu_junction_temperature{gpu_id!="",gpu_partition_id!~"[1-9].*",burnwarden_drill=""} > 0 < 150, "gpu", "$1", "gpu_id", "(.+)") or label_replace(amd_gpu_edge_temperature{gpu_id!="",gpu_partition_id!~"[1-9].*",burnwarden_drill=""} > 0 < 150, "gpu", "$1", "gpu_id", "(.+)") or label_replace(gpu_edge_temperature{gpu_id!="",gpu_partition_id!~"[1-9].*",burnwarden_drill=""} > 0 < 150, "gpu", "$1", "gpu_id", "(.+)")), "names", "\t", "node", "Hostname", "hostname", "instance"), "node", "$1", "names", "\t*([^\t]*).*"))
    for: '15m'
    labels:
      severity: warning
    annotations:
      summary: '{{ $labels.node }} has missing or invalid GPU metrics'
  - alert: GpuExporterMissing
    expr: |-
      count(max by (node, cluster, burnwarden_drill) (label_replace(max_over_time(burnwarden:node_reporting_gpus:count{burnwarden_drill=""}[1h]), "recent", "yes", "", "") or max_over_time(burnwarden:node_reporting_gpus:count{burnwarden_drill=""}[1d:30m])))
      unless count(burnwarden:node_reporting_gpus:count{burnwarden_drill=""})
      unless (count(burnwarden:node_ready:max{burnwarden_drill=""} or burnwarden:node_gpus:max{burnwarden_drill=""}) unless count(burnwarden:node_gpus:max{burnwarden_drill=""} unless on (node) burnwarden_node_planned == 1))
    for: '15m'
    labels:
      severity: critical
    annotations:
      summary: No node reports GPU metrics
  - record: slo:fabric_unobserved_gpus:count
    expr: |-
      count(group by (node, Hostname, hostname, instance, cluster, burnwarden_drill, gpu, UUID, device, port) ((DCGM_FI_DEV_GPU_TEMP_CELSIUS{burnwarden_drill=""} or DCGM_FI_DEV_GPU_TEMP{burnwarden_drill=""}) unless on (node, Hostname, hostname, instance, cluster, burnwarden_drill, gpu, UUID, device, port) ((DCGM_FI_DEV_NVLINK_RECOVERY_ERROR_TOTAL < 2147483632 or DCGM_FI_DEV_NVLINK_RECOVERY_ERROR_COUNT_TOTAL < 2147483632 or DCGM_FI_DEV_NVLINK_RECOVERY_TOTAL < 2147483632 or DCGM_FI_DEV_NVLINK_ERROR_DL_RECOVERY < 2147483632 or DCGM_FI_DEV_NVLINK_RECOVERY_EVENT_TOTAL < 2147483632 or DCGM_FI_DEV_NVLINK_COUNT_LINK_RECOVERY_EVENTS < 2147483632) or (DCGM_FI_DEV_NVLINK_CRC_FLIT_ERROR_TOTAL < 2147483632 or DCGM_FI_DEV_NVLINK_CRC_FLIT_ERROR_COUNT_TOTAL < 2147483632 or DCGM_FI_DEV_NVLINK_CRC_DATA_ERROR_TOTAL < 2147483632 or DCGM_FI_DEV_NVLINK_CRC_DATA_ERROR_COUNT_TOTAL < 2147483632 or DCGM_FI_DEV_NVLINK_REPLAY_ERROR_TOTAL < 2147483632 or DCGM_FI_DEV_NVLINK_REPLAY_ERROR_COUNT_TOTAL < 2147483632 or DCGM_FI_DEV_NVLINK_CRC_ERROR_TOTAL < 2147483632 or DCGM_FI_DEV_NVLINK_ERROR_DL_CRC < 2147483632 or DCGM_FI_DEV_NVLINK_REPLAY_TOTAL < 2147483632 or DCGM_FI_DEV_NVLINK_ERROR_DL_REPLAY < 2147483632))))
      or 0 * count(burnwarden:node_reporting_gpus:count{burnwarden_drill=""})
- name: burnwarden-training
  rules:
  - record: slo:job_mfu:ratio
    expr: |-
      sum by (namespace, job, exported_job, training_job) (rate(training_realized_flops_total[30m]) and training_peak_flops)
      / sum by (namespace, job, exported_job, training_job) (training_peak_flops > 0 and training_realized_flops_total)
  - record: slo:mfu:ratio
    expr: sum(rate(training_realized_flops_total[30m]) and training_peak_flops) / sum(training_peak_flops > 0 and training_realized_flops_total)
  - record: slo:queue_depth:max
    expr: max by (queue_name) (volcano_queue_pod_group_pending_count)
  - alert: MfuRegression
    expr: slo:job_mfu:ratio < 0.9 * quantile_over_time(0.5, slo:job_mfu:ratio[1d:10m] offset 30m)
    for: '30m'
    labels:
      severity: warning
      slo: mfu
      owner: efficiency
    annotations:
      summary: '{{ or $labels.training_job $labels.exported_job $labels.job }} is down to an MFU of {{ $value | humanizePercentage }}'
  - alert: SchedulerQueueStarved
    expr: |-
      sum by (cluster_queue) (max by (cluster_queue, status) (kueue_pending_workloads)) > 0
      unless sum by (cluster_queue) (increase(kueue_admission_wait_time_seconds_count[30m])) > 0
    for: '30m'
    labels:
      severity: warning
      slo: queue-wait
      owner: capacity
    annotations:
      summary: '{{ $value }} pending in {{ $labels.cluster_queue }}, and none is admitted'
  - alert: CheckpointsNotCompleting
    expr: |-
      sum by (namespace, job, exported_job, training_job) (increase(checkpoint_write_attempt_total[1h] offset 1h) and checkpoint_write_attempt_total) > 0
      unless sum by (namespace, job, exported_job, training_job) (increase(checkpoint_write_success_total[2h]) > 0 or (checkpoint_write_success_total > 0 unless checkpoint_write_success_total offset 2h))
    for: '5m'
    labels:
      severity: warning
      owner: reliability
    annotations:
      summary: '{{ or $labels.training_job $labels.exported_job $labels.job }} began a checkpoint over an hour ago, and has finished none'
