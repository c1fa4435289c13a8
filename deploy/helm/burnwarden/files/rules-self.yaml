# Written by `burnwarden rules`. Do not edit.
groups:
- name: burnwarden-slo-burnwarden-cordon-fast
  rules:
  - record: slo:events:rate
    expr: |-
      sum(sum(increase(burnwarden_cordon_latency_seconds_count[5m]))) / 300 >= 0
      or max by (burnwarden_drill) (burnwarden_drill_events_per_second{slo="burnwarden-cordon-fast",outcome="all",burnwarden_drill!=""})
    labels:
      slo: burnwarden-cordon-fast
  - record: slo:bad_events:rate
    expr: |-
      clamp_min(sum(slo:events:rate{slo="burnwarden-cordon-fast",burnwarden_drill=""}) - (sum(sum(increase(burnwarden_cordon_latency_seconds_bucket{le=~"5|5.0"}[5m]))) / 300 >= 0 or vector(0)), 0)
      or max by (burnwarden_drill) (burnwarden_drill_events_per_second{slo="burnwarden-cordon-fast",outcome="bad",burnwarden_drill!=""})
    labels:
      slo: burnwarden-cordon-fast
  - record: slo:error:ratio_rate5m
    expr: slo:bad_events:rate{slo="burnwarden-cordon-fast"} / (slo:events:rate{slo="burnwarden-cordon-fast"} > 0)
    labels:
      slo: burnwarden-cordon-fast
  - record: slo:error:ratio_rate30m
    expr: sum_over_time(slo:bad_events:rate{slo="burnwarden-cordon-fast"}[30m]) / (sum_over_time(slo:events:rate{slo="burnwarden-cordon-fast"}[30m]) > 0)
    labels:
      slo: burnwarden-cordon-fast
  - record: slo:error:ratio_rate1h
    expr: sum_over_time(slo:bad_events:rate{slo="burnwarden-cordon-fast"}[1h]) / (sum_over_time(slo:events:rate{slo="burnwarden-cordon-fast"}[1h]) > 0)
    labels:
      slo: burnwarden-cordon-fast
  - record: slo:error:ratio_rate2h
    expr: sum_over_time(slo:bad_events:rate{slo="burnwarden-cordon-fast"}[2h]) / (sum_over_time(slo:events:rate{slo="burnwarden-cordon-fast"}[2h]) > 0)
    labels:
      slo: burnwarden-cordon-fast
  - record: slo:error:ratio_rate6h
    expr: sum_over_time(slo:bad_events:rate{slo="burnwarden-cordon-fast"}[6h]) / (sum_over_time(slo:events:rate{slo="burnwarden-cordon-fast"}[6h]) > 0)
    labels:
      slo: burnwarden-cordon-fast
  - record: slo:error:ratio_rate1d
    expr: sum_over_time(slo:bad_events:rate{slo="burnwarden-cordon-fast"}[1d]) / (sum_over_time(slo:events:rate{slo="burnwarden-cordon-fast"}[1d]) > 0)
    labels:
      slo: burnwarden-cordon-fast
  - record: slo:error:ratio_rate3d
    expr: sum_over_time(slo:bad_events:rate{slo="burnwarden-cordon-fast"}[3d]) / (sum_over_time(slo:events:rate{slo="burnwarden-cordon-fast"}[3d]) > 0)
    labels:
      slo: burnwarden-cordon-fast
  - record: slo:target:ratio
    expr: vector(0.99)
    labels:
      slo: burnwarden-cordon-fast
  - alert: ErrorBudgetBurnFast
    expr: |-
      (
        (
          slo:error:ratio_rate1h{slo="burnwarden-cordon-fast"} > (13.44 * 0.01)
          and slo:error:ratio_rate5m{slo="burnwarden-cordon-fast"} > (13.44 * 0.01)
          and on (burnwarden_drill) sum_over_time(slo:bad_events:rate{slo="burnwarden-cordon-fast"}[1h:1m]) * 60 > 4.5
        ) or (
          slo:error:ratio_rate6h{slo="burnwarden-cordon-fast"} > (5.6 * 0.01)
          and slo:error:ratio_rate30m{slo="burnwarden-cordon-fast"} > (5.6 * 0.01)
          and on (burnwarden_drill) sum_over_time(slo:bad_events:rate{slo="burnwarden-cordon-fast"}[6h:1m]) * 60 > 4.5
        )
      )
      and on (burnwarden_drill) (vector(1) or slo:events:rate{slo="burnwarden-cordon-fast"})
    for: '2m'
    labels:
      burnwarden_self: 'true'
      severity: critical
      slo: burnwarden-cordon-fast
      scope: burnwarden
      owner: reliability
      burnwarden_burn: page
    annotations:
      summary: 'Cordons within 5 seconds: the error budget is burning too fast'
      description: '{{ $value | humanizePercentage }} of cordons are bad, against a target of 99% good over 28d. That exceeds the sustainable rate 13.44 times over 1h, or 5.6 times over 6h.'
  - alert: ErrorBudgetBurnSlow
    expr: |-
      (
        (
          slo:error:ratio_rate1d{slo="burnwarden-cordon-fast"} > (2.8 * 0.01)
          and slo:error:ratio_rate2h{slo="burnwarden-cordon-fast"} > (2.8 * 0.01)
          and on (burnwarden_drill) sum_over_time(slo:bad_events:rate{slo="burnwarden-cordon-fast"}[1d:1m]) * 60 > 4.5
        ) or (
          slo:error:ratio_rate3d{slo="burnwarden-cordon-fast"} > (0.9333 * 0.01)
          and slo:error:ratio_rate6h{slo="burnwarden-cordon-fast"} > (0.9333 * 0.01)
          and on (burnwarden_drill) sum_over_time(slo:bad_events:rate{slo="burnwarden-cordon-fast"}[3d:1m]) * 60 > 4.5
        )
      )
      and on (burnwarden_drill) (vector(1) or slo:events:rate{slo="burnwarden-cordon-fast"})
    for: '2m'
    labels:
      burnwarden_self: 'true'
      severity: warning
      slo: burnwarden-cordon-fast
      scope: burnwarden
      owner: reliability
      burnwarden_burn: ticket
    annotations:
      summary: 'Cordons within 5 seconds: the error budget is burning too fast'
      description: '{{ $value | humanizePercentage }} of cordons are bad, against a target of 99% good over 28d. That exceeds the sustainable rate 2.8 times over 1d, or 0.9333 times over 3d.'
- name: burnwarden-slo-burnwarden-cordon-late
  rules:
  - record: slo:events:rate
    expr: |-
      sum(sum(increase(burnwarden_cordon_latency_seconds_count[5m]))) / 300 >= 0
      or max by (burnwarden_drill) (burnwarden_drill_events_per_second{slo="burnwarden-cordon-late",outcome="all",burnwarden_drill!=""})
    labels:
      slo: burnwarden-cordon-late
  - record: slo:bad_events:rate
    expr: |-
      clamp_min(sum(slo:events:rate{slo="burnwarden-cordon-late",burnwarden_drill=""}) - (sum(sum(increase(burnwarden_cordon_latency_seconds_bucket{le=~"60|60.0"}[5m]))) / 300 >= 0 or vector(0)), 0)
      or max by (burnwarden_drill) (burnwarden_drill_events_per_second{slo="burnwarden-cordon-late",outcome="bad",burnwarden_drill!=""})
    labels:
      slo: burnwarden-cordon-late
  - record: slo:error:ratio_rate5m
    expr: slo:bad_events:rate{slo="burnwarden-cordon-late"} / (slo:events:rate{slo="burnwarden-cordon-late"} > 0)
    labels:
      slo: burnwarden-cordon-late
  - record: slo:error:ratio_rate30m
    expr: sum_over_time(slo:bad_events:rate{slo="burnwarden-cordon-late"}[30m]) / (sum_over_time(slo:events:rate{slo="burnwarden-cordon-late"}[30m]) > 0)
    labels:
      slo: burnwarden-cordon-late
  - record: slo:error:ratio_rate1h
    expr: sum_over_time(slo:bad_events:rate{slo="burnwarden-cordon-late"}[1h]) / (sum_over_time(slo:events:rate{slo="burnwarden-cordon-late"}[1h]) > 0)
    labels:
      slo: burnwarden-cordon-late
  - record: slo:error:ratio_rate2h
    expr: sum_over_time(slo:bad_events:rate{slo="burnwarden-cordon-late"}[2h]) / (sum_over_time(slo:events:rate{slo="burnwarden-cordon-late"}[2h]) > 0)
    labels:
      slo: burnwarden-cordon-late
  - record: slo:error:ratio_rate6h
    expr: sum_over_time(slo:bad_events:rate{slo="burnwarden-cordon-late"}[6h]) / (sum_over_time(slo:events:rate{slo="burnwarden-cordon-late"}[6h]) > 0)
    labels:
      slo: burnwarden-cordon-late
  - record: slo:error:ratio_rate1d
    expr: sum_over_time(slo:bad_events:rate{slo="burnwarden-cordon-late"}[1d]) / (sum_over_time(slo:events:rate{slo="burnwarden-cordon-late"}[1d]) > 0)
    labels:
      slo: burnwarden-cordon-late
  - record: slo:error:ratio_rate3d
    expr: sum_over_time(slo:bad_events:rate{slo="burnwarden-cordon-late"}[3d]) / (sum_over_time(slo:events:rate{slo="burnwarden-cordon-late"}[3d]) > 0)
    labels:
      slo: burnwarden-cordon-late
  - record: slo:target:ratio
    expr: vector(0.999)
    labels:
      slo: burnwarden-cordon-late
  - alert: ErrorBudgetBurnFast
    expr: |-
      (
        (
          slo:error:ratio_rate1h{slo="burnwarden-cordon-late"} > (13.44 * 0.001)
          and slo:error:ratio_rate5m{slo="burnwarden-cordon-late"} > (13.44 * 0.001)
          and on (burnwarden_drill) sum_over_time(slo:bad_events:rate{slo="burnwarden-cordon-late"}[1h:1m]) * 60 > 4.5
        ) or (
          slo:error:ratio_rate6h{slo="burnwarden-cordon-late"} > (5.6 * 0.001)
          and slo:error:ratio_rate30m{slo="burnwarden-cordon-late"} > (5.6 * 0.001)
          and on (burnwarden_drill) sum_over_time(slo:bad_events:rate{slo="burnwarden-cordon-late"}[6h:1m]) * 60 > 4.5
        )
      )
      and on (burnwarden_drill) (vector(1) or slo:events:rate{slo="burnwarden-cordon-late"})
    for: '2m'
    labels:
      burnwarden_self: 'true'
      severity: critical
      slo: burnwarden-cordon-late
      scope: burnwarden
      owner: reliability
      burnwarden_burn: page
    annotations:
      summary: 'Cordons within a minute: the error budget is burning too fast'
      description: '{{ $value | humanizePercentage }} of cordons are bad, against a target of 99.9% good over 28d. That exceeds the sustainable rate 13.44 times over 1h, or 5.6 times over 6h.'
  - alert: ErrorBudgetBurnSlow
    expr: |-
      (
        (
          slo:error:ratio_rate1d{slo="burnwarden-cordon-late"} > (2.8 * 0.001)
          and slo:error:ratio_rate2h{slo="burnwarden-cordon-late"} > (2.8 * 0.001)
          and on (burnwarden_drill) sum_over_time(slo:bad_events:rate{slo="burnwarden-cordon-late"}[1d:1m]) * 60 > 4.5
        ) or (
          slo:error:ratio_rate3d{slo="burnwarden-cordon-late"} > (0.9333 * 0.001)
          and slo:error:ratio_rate6h{slo="burnwarden-cordon-late"} > (0.9333 * 0.001)
          and on (burnwarden_drill) sum_over_time(slo:bad_events:rate{slo="burnwarden-cordon-late"}[3d:1m]) * 60 > 4.5
        )
      )
      and on (burnwarden_drill) (vector(1) or slo:events:rate{slo="burnwarden-cordon-late"})
    for: '2m'
    labels:
      burnwarden_self: 'true'
      severity: warning
      slo: burnwarden-cordon-late
      scope: burnwarden
      owner: reliability
      burnwarden_burn: ticket
    annotations:
      summary: 'Cordons within a minute: the error budget is burning too fast'
      description: '{{ $value | humanizePercentage }} of cordons are bad, against a target of 99.9% good over 28d. That exceeds the sustainable rate 2.8 times over 1d, or 0.9333 times over 3d.'
- name: burnwarden-slo-burnwarden-loops
  rules:
  - record: slo:events:rate
    expr: |-
      sum(sum(increase(burnwarden_loop_utilisation_ratio_count[5m]))) / 300 >= 0
      or max by (burnwarden_drill) (burnwarden_drill_events_per_second{slo="burnwarden-loops",outcome="all",burnwarden_drill!=""})
    labels:
      slo: burnwarden-loops
  - record: slo:bad_events:rate
    expr: |-
      clamp_min(sum(slo:events:rate{slo="burnwarden-loops",burnwarden_drill=""}) - (sum(sum(increase(burnwarden_loop_utilisation_ratio_bucket{le="0.5"}[5m]))) / 300 >= 0 or vector(0)), 0)
      or max by (burnwarden_drill) (burnwarden_drill_events_per_second{slo="burnwarden-loops",outcome="bad",burnwarden_drill!=""})
    labels:
      slo: burnwarden-loops
  - record: slo:error:ratio_rate5m
    expr: slo:bad_events:rate{slo="burnwarden-loops"} / (slo:events:rate{slo="burnwarden-loops"} > 0)
    labels:
      slo: burnwarden-loops
  - record: slo:error:ratio_rate30m
    expr: sum_over_time(slo:bad_events:rate{slo="burnwarden-loops"}[30m]) / (sum_over_time(slo:events:rate{slo="burnwarden-loops"}[30m]) > 0)
    labels:
      slo: burnwarden-loops
  - record: slo:error:ratio_rate1h
    expr: sum_over_time(slo:bad_events:rate{slo="burnwarden-loops"}[1h]) / (sum_over_time(slo:events:rate{slo="burnwarden-loops"}[1h]) > 0)
    labels:
      slo: burnwarden-loops
  - record: slo:error:ratio_rate2h
    expr: sum_over_time(slo:bad_events:rate{slo="burnwarden-loops"}[2h]) / (sum_over_time(slo:events:rate{slo="burnwarden-loops"}[2h]) > 0)
    labels:
      slo: burnwarden-loops
  - record: slo:error:ratio_rate6h
    expr: sum_over_time(slo:bad_events:rate{slo="burnwarden-loops"}[6h]) / (sum_over_time(slo:events:rate{slo="burnwarden-loops"}[6h]) > 0)
    labels:
      slo: burnwarden-loops
  - record: slo:error:ratio_rate1d
    expr: sum_over_time(slo:bad_events:rate{slo="burnwarden-loops"}[1d]) / (sum_over_time(slo:events:rate{slo="burnwarden-loops"}[1d]) > 0)
    labels:
      slo: burnwarden-loops
  - record: slo:error:ratio_rate3d
    expr: sum_over_time(slo:bad_events:rate{slo="burnwarden-loops"}[3d]) / (sum_over_time(slo:events:rate{slo="burnwarden-loops"}[3d]) > 0)
    labels:
      slo: burnwarden-loops
  - record: slo:target:ratio
    expr: vector(0.99)
    labels:
      slo: burnwarden-loops
  - alert: ErrorBudgetBurnFast
    expr: |-
      (
        (
          slo:error:ratio_rate1h{slo="burnwarden-loops"} > (13.44 * 0.01)
          and slo:error:ratio_rate5m{slo="burnwarden-loops"} > (13.44 * 0.01)
          and on (burnwarden_drill) sum_over_time(slo:bad_events:rate{slo="burnwarden-loops"}[1h:1m]) * 60 > 4.5
        ) or (
          slo:error:ratio_rate6h{slo="burnwarden-loops"} > (5.6 * 0.01)
          and slo:error:ratio_rate30m{slo="burnwarden-loops"} > (5.6 * 0.01)
          and on (burnwarden_drill) sum_over_time(slo:bad_events:rate{slo="burnwarden-loops"}[6h:1m]) * 60 > 4.5
        )
      )
      and on (burnwarden_drill) (vector(1) or slo:events:rate{slo="burnwarden-loops"})
    for: '2m'
    labels:
      burnwarden_self: 'true'
      severity: critical
      slo: burnwarden-loops
      scope: burnwarden
      owner: reliability
      burnwarden_burn: page
    annotations:
      summary: 'Loops within half their interval: the error budget is burning too fast'
      description: '{{ $value | humanizePercentage }} of runs are bad, against a target of 99% good over 28d. That exceeds the sustainable rate 13.44 times over 1h, or 5.6 times over 6h.'
  - alert: ErrorBudgetBurnSlow
    expr: |-
      (
        (
          slo:error:ratio_rate1d{slo="burnwarden-loops"} > (2.8 * 0.01)
          and slo:error:ratio_rate2h{slo="burnwarden-loops"} > (2.8 * 0.01)
          and on (burnwarden_drill) sum_over_time(slo:bad_events:rate{slo="burnwarden-loops"}[1d:1m]) * 60 > 4.5
        ) or (
          slo:error:ratio_rate3d{slo="burnwarden-loops"} > (0.9333 * 0.01)
          and slo:error:ratio_rate6h{slo="burnwarden-loops"} > (0.9333 * 0.01)
          and on (burnwarden_drill) sum_over_time(slo:bad_events:rate{slo="burnwarden-loops"}[3d:1m]) * 60 > 4.5
        )
      )
      and on (burnwarden_drill) (vector(1) or slo:events:rate{slo="burnwarden-loops"})
    for: '2m'
    labels:
      burnwarden_self: 'true'
      severity: warning
      slo: burnwarden-loops
      scope: burnwarden
      owner: reliability
      burnwarden_burn: ticket
    annotations:
      summary: 'Loops within half their interval: the error budget is burning too fast'
      description: '{{ $value | humanizePercentage }} of runs are bad, against a target of 99% good over 28d. That exceeds the sustainable rate 2.8 times over 1d, or 0.9333 times over 3d.'
- name: burnwarden-slo-burnwarden-phases
  rules:
  - record: slo:events:rate
    expr: |-
      sum(sum(increase(burnwarden_phase_seconds_count[5m]))) / 300 >= 0
      or max by (burnwarden_drill) (burnwarden_drill_events_per_second{slo="burnwarden-phases",outcome="all",burnwarden_drill!=""})
    labels:
      slo: burnwarden-phases
  - record: slo:bad_events:rate
    expr: |-
      clamp_min(sum(slo:events:rate{slo="burnwarden-phases",burnwarden_drill=""}) - (sum(sum(increase(burnwarden_phase_seconds_bucket{le="0.25"}[5m]))) / 300 >= 0 or vector(0)), 0)
      or max by (burnwarden_drill) (burnwarden_drill_events_per_second{slo="burnwarden-phases",outcome="bad",burnwarden_drill!=""})
    labels:
      slo: burnwarden-phases
  - record: slo:error:ratio_rate5m
    expr: slo:bad_events:rate{slo="burnwarden-phases"} / (slo:events:rate{slo="burnwarden-phases"} > 0)
    labels:
      slo: burnwarden-phases
  - record: slo:error:ratio_rate30m
    expr: sum_over_time(slo:bad_events:rate{slo="burnwarden-phases"}[30m]) / (sum_over_time(slo:events:rate{slo="burnwarden-phases"}[30m]) > 0)
    labels:
      slo: burnwarden-phases
  - record: slo:error:ratio_rate1h
    expr: sum_over_time(slo:bad_events:rate{slo="burnwarden-phases"}[1h]) / (sum_over_time(slo:events:rate{slo="burnwarden-phases"}[1h]) > 0)
    labels:
      slo: burnwarden-phases
  - record: slo:error:ratio_rate2h
    expr: sum_over_time(slo:bad_events:rate{slo="burnwarden-phases"}[2h]) / (sum_over_time(slo:events:rate{slo="burnwarden-phases"}[2h]) > 0)
    labels:
      slo: burnwarden-phases
  - record: slo:error:ratio_rate6h
    expr: sum_over_time(slo:bad_events:rate{slo="burnwarden-phases"}[6h]) / (sum_over_time(slo:events:rate{slo="burnwarden-phases"}[6h]) > 0)
    labels:
      slo: burnwarden-phases
  - record: slo:error:ratio_rate1d
    expr: sum_over_time(slo:bad_events:rate{slo="burnwarden-phases"}[1d]) / (sum_over_time(slo:events:rate{slo="burnwarden-phases"}[1d]) > 0)
    labels:
      slo: burnwarden-phases
  - record: slo:error:ratio_rate3d
    expr: sum_over_time(slo:bad_events:rate{slo="burnwarden-phases"}[3d]) / (sum_over_time(slo:events:rate{slo="burnwarden-phases"}[3d]) > 0)
    labels:
      slo: burnwarden-phases
  - record: slo:target:ratio
    expr: vector(0.95)
    labels:
      slo: burnwarden-phases
  - alert: ErrorBudgetBurnSlow
    expr: |-
      (
        (
          slo:error:ratio_rate1h{slo="burnwarden-phases"} > (13.44 * 0.05)
          and slo:error:ratio_rate5m{slo="burnwarden-phases"} > (13.44 * 0.05)
          and on (burnwarden_drill) sum_over_time(slo:bad_events:rate{slo="burnwarden-phases"}[1h:1m]) * 60 > 4.5
        ) or (
          slo:error:ratio_rate6h{slo="burnwarden-phases"} > (5.6 * 0.05)
          and slo:error:ratio_rate30m{slo="burnwarden-phases"} > (5.6 * 0.05)
          and on (burnwarden_drill) sum_over_time(slo:bad_events:rate{slo="burnwarden-phases"}[6h:1m]) * 60 > 4.5
        ) or (
          slo:error:ratio_rate1d{slo="burnwarden-phases"} > (2.8 * 0.05)
          and slo:error:ratio_rate2h{slo="burnwarden-phases"} > (2.8 * 0.05)
          and on (burnwarden_drill) sum_over_time(slo:bad_events:rate{slo="burnwarden-phases"}[1d:1m]) * 60 > 4.5
        ) or (
          slo:error:ratio_rate3d{slo="burnwarden-phases"} > (0.9333 * 0.05)
          and slo:error:ratio_rate6h{slo="burnwarden-phases"} > (0.9333 * 0.05)
          and on (burnwarden_drill) sum_over_time(slo:bad_events:rate{slo="burnwarden-phases"}[3d:1m]) * 60 > 4.5
        )
      )
      and on (burnwarden_drill) (vector(1) or slo:events:rate{slo="burnwarden-phases"})
    for: '2m'
    labels:
      burnwarden_self: 'true'
      severity: warning
      slo: burnwarden-phases
      scope: burnwarden
      owner: reliability
      burnwarden_burn: ticket
    annotations:
      summary: 'Phases within 250 ms: the error budget is burning too fast'
      description: '{{ $value | humanizePercentage }} of phases are bad, against a target of 95% good over 28d. That exceeds the sustainable rate 13.44 times over 1h, or 5.6 times over 6h, or 2.8 times over 1d, or 0.9333 times over 3d.'
- name: burnwarden-self
  rules:
  - alert: BurnwardenDown
    expr: count(last_over_time(burnwarden_runbooks_reload_ok[7d])) unless count(burnwarden_runbooks_reload_ok)
    for: '5m'
    labels:
      severity: critical
      burnwarden_self: 'true'
    annotations:
      summary: No Burnwarden replica is being scraped
      description: Alerts may be causing no cordon, page or ticket. Check its pods, its logs and its database.
  - alert: BurnwardenDatabaseDown
    expr: max(burnwarden_database_up) == 0
    for: '2m'
    labels:
      severity: critical
      burnwarden_self: 'true'
    annotations:
      summary: No replica can reach Burnwarden's database
      description: Webhooks are rejected until it is reachable. Alertmanager retries; no restart is needed.
  - alert: BurnwardenActionsFailed
    expr: max(burnwarden_actions_failed) > 0
    for: '5m'
    labels:
      severity: critical
      burnwarden_self: 'true'
    annotations:
      summary: '{{ $value }} actions have failed permanently'
      description: '`burnwarden actions` lists them with their causes, and retries them.'
  - alert: BurnwardenOutboxStuck
    expr: max(burnwarden_outbox_oldest_seconds) > 600
    for: '5m'
    labels:
      severity: critical
      burnwarden_self: 'true'
    annotations:
      summary: An action has waited {{ $value | humanizeDuration }}
      description: A destination or the cluster is failing or unreachable. `burnwarden actions` shows which.
  - alert: BurnwardenFleetNotSynced
    expr: max(burnwarden_fleet_synced) == 0
    for: '5m'
    labels:
      severity: critical
      burnwarden_self: 'true'
    annotations:
      summary: No replica can see the cluster's nodes
      description: No node is cordoned until one can. `burnwarden doctor` checks access and permissions.
  - alert: BurnwardenRunbooksNotReloaded
    expr: min(burnwarden_runbooks_reload_ok) == 0
    for: '10m'
    labels:
      severity: warning
      burnwarden_self: 'true'
    annotations:
      summary: A configuration file is invalid, and the last valid configuration is still in use
      description: The next restart will fail. `burnwarden check` gives the file and line.
  - alert: BurnwardenDrillOverdue
    expr: min by (drill) (burnwarden_drill_overdue) > 0
    for: '10m'
    labels:
      severity: warning
      burnwarden_self: 'true'
    annotations:
      summary: The drill {{ $labels.drill }} has not passed for too long
      description: Its gate may be broken. Run it with `burnwarden drill run` to see which hop fails.
