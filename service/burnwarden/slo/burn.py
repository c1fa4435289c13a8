"""The rules of one SLO: recorded SLI series, multi-window burn alerts, and a missing-data alert.

Only two rules read the user's metrics: the rate of bad events and the rate of all events. Every window
sums those, so windows are weighted by traffic and no rule scans days of raw series.
"""

from collections import defaultdict

from msgspec import Struct, structs

from burnwarden.domain.promql import DRILL_LABEL
from burnwarden.domain.units import DAY, HOUR, MINUTE, format_duration
from burnwarden.slo.model import Alerting, Events, Sampled, Slo, Trend
from burnwarden.slo.promql import (
    REAL,
    aggregate,
    format_closed_range,
    format_range,
    group_without,
    parse_excluded_labels,
    quote_label_name,
    quote_string,
    substitute_window,
)
from burnwarden.slo.rules import Alert, Group, Record, escape_template
from burnwarden.slo.timing import Timing

BURN_LABEL = "burnwarden_burn"  # `page` or `ticket`; runbooks match it, because alert names vary
GROUP_LABEL = "burnwarden_group"  # on the alerts of a grouped SLO: all group labels as one value
DRILL_EVENTS = "burnwarden_drill_events_per_second"

_BAD_RATE, _TOTAL_RATE = "slo:bad_events:rate", "slo:events:rate"
_ALERT_NAMES = {"page": "ErrorBudgetBurnFast", "ticket": "ErrorBudgetBurnSlow"}
_SEVERITIES = {"page": "critical", "ticket": "warning"}
_ALERTS_BY_SEVERITY = {"critical": "page", "page": "page"} | dict.fromkeys(
    ("warning", "info", "none", "ticket"), "ticket"
)


class Tier(Struct, frozen=True):
    alert: str  # page or ticket
    long: float
    short: float
    factor: float
    threshold: float  # the error ratio that both windows must exceed
    severity: str = ""  # replaces the default severity label


def build_tiers(slo: Slo, timing: Timing) -> list[Tier]:
    tiers = []
    severities = dict(enumerate(slo.burn_severities))
    for index, window in enumerate(slo.burn_windows or timing.burn_windows):
        severity = severities.get(index, "")
        requested = _ALERTS_BY_SEVERITY.get(severity, window.alert)
        alert = "page" if requested == "page" and slo.may_page and not slo.page.disabled else "ticket"
        if window.long > slo.window.seconds or (
            alert == "ticket" and (slo.ticket.disabled or not slo.may_ticket)
        ):
            continue
        derived_factor = window.spends * slo.window.seconds / window.long
        # In a short SLO window the factor falls far below 1, and would alert on a sustainable burn rate.
        factor = window.factor or (derived_factor if derived_factor >= 0.9 else 1)
        # A low target puts the threshold above 1, which even a total outage would not exceed.
        factor = float(f"{min(factor, 0.95 / (1 - slo.target)):.4g}")
        tiers.append(Tier(alert, window.long, window.short, factor, factor * (1 - slo.target), severity))
    return tiers


def build_slo_group(slo: Slo, timing: Timing) -> Group:
    timing = structs.replace(timing, burn_windows=slo.burn_windows or timing.burn_windows)
    tiers = build_tiers(slo, timing)
    windows_seconds = sorted(
        {
            timing.rate_window,
            *(window_seconds for tier in tiers for window_seconds in (tier.short, tier.long)),
        }
    )
    rules: list[Record | Alert] = [
        *_build_rate_records(slo, timing),
        *(_build_error_ratio_record(slo, window_seconds, timing) for window_seconds in windows_seconds),
        Record("slo:target:ratio", f"vector({slo.target!r})", {"slo": slo.name}),
    ]
    tiers_by_alert: dict[tuple[str, str], list[Tier]] = defaultdict(list)
    for tier in sorted(tiers, key=lambda tier: tier.alert):
        tiers_by_alert[tier.alert, tier.severity or _SEVERITIES[tier.alert]].append(tier)
    rules += (
        _build_burn_alert(slo, kind, alert_tiers, timing) for (kind, _), alert_tiers in tiers_by_alert.items()
    )
    if slo.below_target_alert and slo.may_ticket:
        rules.append(_build_below_target_alert(slo))
    if (slo.may_ticket or slo.missing_data.name) and not (slo.intermittent or slo.missing_data.disabled):
        rules.append(_build_missing_data_alert(slo))
    return Group(f"burnwarden-slo-{slo.name}", rules)


def build_trend_group(trend: Trend) -> Group:
    part, total = (f"sum({substitute_window(query, DAY)})" for query in (trend.numerator, trend.denominator))
    return Group(
        f"burnwarden-trend-{trend.name}", [Record(trend.record, f"({part} or vector(0)) / ({total} > 0)")]
    )


def _build_slo_selector(slo: Slo, metric: str, *matchers: str) -> str:
    return f"{metric}{{{','.join([f'slo={quote_string(slo.name)}', *matchers])}}}"


def _list_reserved_labels(slo: Slo) -> list[str]:
    """Return the labels that the rules set, which would overwrite a group label and merge its groups."""
    reserved = {"alertname", "slo", "scope", "owner", "severity", BURN_LABEL, GROUP_LABEL, DRILL_LABEL}
    return sorted(reserved.union(slo.labels, slo.page.labels, slo.ticket.labels))


def _get_recorded_labels(slo: Slo) -> tuple[str, ...]:
    """Return `group_by` for the recorded series. A reserved label is prefixed `exported_`, as in a scrape."""
    reserved = _list_reserved_labels(slo)
    if parse_excluded_labels(slo.group_by) is not None:
        return group_without(reserved)
    return tuple(f"exported_{name}" if name in reserved else name for name in slo.group_by)


def _rename_group_labels(slo: Slo, query: str) -> str:
    renamed, pattern = _list_reserved_labels(slo), "(?s)(.+)"
    if parse_excluded_labels(slo.group_by) is None:
        renamed, pattern = [name for name in slo.group_by if name in renamed], "(?s)(.*)"
    for name in renamed:
        destination = quote_string(f"exported_{name}")
        query = f'label_replace({query}, {destination}, "$1", {quote_string(name)}, "{pattern}")'
    return aggregate("sum", query, _get_recorded_labels(slo)) if renamed else query


def _build_group_matching(slo: Slo) -> str:
    """Return the vector matching clause that pairs an error ratio with the event rate of its group."""
    if parse_excluded_labels(slo.group_by) is not None:
        return f"ignoring ({', '.join(name for name in _list_reserved_labels(slo) if name != DRILL_LABEL)})"
    return f"on ({', '.join(map(quote_label_name, (DRILL_LABEL, *_get_recorded_labels(slo))))})"


def _build_group_template(slo: Slo) -> str:
    """Return an alert template that expands to `queue=batch,zone=a`, or to nothing for a drill's alert."""
    if parse_excluded_labels(slo.group_by) is not None:
        omitted = " ".join(map(quote_string, ("__name__", *_list_reserved_labels(slo))))
        pairs = (
            '{{ $separator := "" }}{{ range $name, $text := $labels }}'
            f"{{{{ if not (eq $name {omitted}) }}}}"
            '{{ $separator }}{{ $name }}={{ $text }}{{ $separator = "," }}{{ end }}{{ end }}'
        )
    else:
        pairs = ",".join(
            f"{escape_template(name)}={{{{ index $labels {quote_string(recorded_name)} }}}}"
            for name, recorded_name in zip(slo.group_by, _get_recorded_labels(slo), strict=True)
        )
    return f"{{{{ if not $labels.{DRILL_LABEL} }}}}{pairs}{{{{ end }}}}"


def _build_title(slo: Slo) -> str:
    title = escape_template(slo.title or slo.name)
    return f"{title} {_build_group_template(slo)}" if slo.group_by else title


def _build_rate_records(slo: Slo, timing: Timing) -> list[Record]:
    """Drill events are added here with `DRILL_LABEL`, so that no real SLI or user rule reads them."""

    def build_record(name: str, real_query: str, outcome: str) -> Record:
        drill_series = _build_slo_selector(slo, DRILL_EVENTS, f'outcome="{outcome}"', f'{DRILL_LABEL}!=""')
        return Record(name, f"{real_query}\nor max by ({DRILL_LABEL}) ({drill_series})", {"slo": slo.name})

    def sum_recorded(metric: str) -> str:
        return aggregate("sum", _build_slo_selector(slo, metric, REAL), _get_recorded_labels(slo))

    sli = slo.group_sli or slo.sli
    if isinstance(sli, Sampled):
        part, total = (f"{query} / {sli.step:g}" for query in (sli.part, sli.total))
    else:
        part, total = (
            count.build_rate_query(timing.rate_window, sli.group_by) for count in (sli.part, sli.total)
        )
    part, total = _rename_group_labels(slo, part), _rename_group_labels(slo, total)
    if isinstance(sli, Events) and sli.in_flight:
        records, failed = _build_in_flight_failures(slo, sli, timing.rate_window)
        finished = f"({part} or 0 * {total}) + {sum_recorded(_BAD_RATE)}"
        return [
            *records,
            build_record(_BAD_RATE, f"{failed} or 0 * {total}", "bad"),
            build_record(_TOTAL_RATE, finished, "all"),
        ]
    recorded = sum_recorded(_TOTAL_RATE)
    part_or_zero = f"({part} >= 0 or {f'0 * {recorded}' if sli.group_by else 'vector(0)'})"
    bad = (
        f"{part_or_zero} and {recorded}"
        if sli.part_is == "bad"
        else f"clamp_min({recorded} - {part_or_zero}, 0)"
    )
    return [build_record(_TOTAL_RATE, f"{total} >= 0", "all"), build_record(_BAD_RATE, bad, "bad")]


def _build_in_flight_failures(slo: Slo, sli: Events, window: float) -> tuple[list[Record], str]:
    """Return helper records and the failure rate: attempts minus successes, minus one in-flight write."""
    started, succeeded = sli.total.counters[0].selector, sli.part.counters[0].selector
    unfinished, failed = (
        _build_slo_selector(slo, "slo:unfinished_events:count"),
        _build_slo_selector(slo, "slo:failed_events:count"),
    )
    lowest, highest = (
        f"{function}_over_time({unfinished}[{format_closed_range(sli.in_flight)}])"
        for function in ("min", "max")
    )
    # A missing success series means zero successes, unless the two counters only differ in their labels.
    never_succeeded = f"{started} unless {succeeded} unless on (job, instance) ({succeeded} unless {started})"
    records = [
        Record(
            "slo:unfinished_events:count",
            f"{started} - {succeeded}\nor ({never_succeeded})",
            {"slo": slo.name},
        ),
        Record("slo:failed_events:count", f"{lowest} > {highest} - 1\nor {highest} - 1", {"slo": slo.name}),
    ]
    group_by = sli.group_by
    if (excluded_labels := parse_excluded_labels(group_by)) is not None:
        group_by = group_without([*excluded_labels, "slo"])  # the records above add `slo`
    increase = aggregate(
        "sum", f"{failed} - min_over_time({failed}[{format_closed_range(window)}])", group_by
    )
    return records, f"{_rename_group_labels(slo, increase)} / {window:g}"


def _format_ratio_name(window_seconds: float) -> str:
    return f"slo:error:ratio_rate{format_range(window_seconds)}"


def _build_error_ratio_record(slo: Slo, window_seconds: float, timing: Timing) -> Record:
    bad, total = _build_slo_selector(slo, _BAD_RATE), _build_slo_selector(slo, _TOTAL_RATE)
    if window_seconds != timing.rate_window or isinstance(slo.sli, Sampled):
        bad, total = (f"sum_over_time({series}[{format_range(window_seconds)}])" for series in (bad, total))
    # Sloth users' annotations read these from $labels.
    labels = {key: value for key, value in slo.labels.items() if key.startswith("sloth_")}
    return Record(_format_ratio_name(window_seconds), f"{bad} / ({total} > 0)", {"slo": slo.name} | labels)


def _build_burn_alert(slo: Slo, kind: str, alert_tiers: list[Tier], timing: Timing) -> Alert:
    budget, conditions = f"{1 - slo.target:.10g}", []
    for tier in alert_tiers:
        parts = [
            f"{_build_slo_selector(slo, _format_ratio_name(window_seconds))} > ({tier.factor:g} * {budget})"
            for window_seconds in (tier.long, tier.short)
        ]
        if slo.min_bad_events:
            steps = f"[{format_range(tier.long)}:{format_range(timing.step)}]"
            # Subtract half an event, because rates are estimates.
            bad_events = f"sum_over_time({_build_slo_selector(slo, _BAD_RATE)}{steps}) * {timing.step:g}"
            has_enough_events = f"{bad_events} > {slo.min_bad_events - 0.5:g}"
            parts.append(f"{_build_group_matching(slo)} {has_enough_events}")
        conditions.append("(\n    " + "\n    and ".join(parts) + "\n  )")
    # A drill's alert must resolve when its series ends, not hours later when the windows empty.
    is_series_present = f"and on ({DRILL_LABEL}) (vector(1) or {_build_slo_selector(slo, _TOTAL_RATE)})"
    alerting = slo.page if kind == "page" else slo.ticket
    windows = ", or ".join(f"{tier.factor:g} times over {format_duration(tier.long)}" for tier in alert_tiers)
    severity = {"severity": alert_tiers[0].severity} if alert_tiers[0].severity else {}
    annotations = {
        "summary": f"{_build_title(slo)}: the error budget is burning too fast",
        "description": (
            f"{{{{ $value | humanizePercentage }}}} of {escape_template(slo.unit)} are bad, "
            f"against a target of {slo.target * 100:.10g}% good over {slo.window}. "
            f"That exceeds the sustainable rate {windows}."
        ),
    }
    return Alert(
        alerting.name or _ALERT_NAMES[kind],
        "(\n  " + " or ".join(conditions) + f"\n)\n{is_series_present}",
        2 * MINUTE,
        _build_alert_labels(slo, kind, alerting) | severity | {BURN_LABEL: kind},
        annotations | alerting.annotations,
    )


def _build_below_target_alert(slo: Slo) -> Alert:
    bad, total = (_build_slo_selector(slo, metric, REAL) for metric in (_BAD_RATE, _TOTAL_RATE))
    ratio = f"1 - {bad} / ({total} > 0)"
    summary = f"{_build_title(slo)}: {{{{ $value | humanizePercentage }}}}, under {slo.target * 100:.10g}%"
    # The margin prevents a rounding error from firing when the SLI equals the target.
    expr = f"{ratio} < {slo.target!r} - 1e-9"
    labels = _build_alert_labels(slo, "page" if slo.may_page else "ticket", Alerting())
    return Alert(slo.below_target_alert, expr, 10 * MINUTE, labels, {"summary": summary})


def _build_missing_data_alert(slo: Slo) -> Alert:
    """The alert requires earlier data, so that it does not fire for an exporter that was never installed."""
    total = _build_slo_selector(slo, _TOTAL_RATE, REAL)
    # A raw ratio is also absent whenever there is no traffic.
    pending = HOUR if slo.weighted_by_time else 15 * MINUTE
    summary = escape_template(f"{slo.title or slo.name}: its metrics have stopped, so its budget is unknown")
    labels = (
        _build_alert_labels(slo, "ticket", Alerting()) | {"severity": "warning"} | slo.missing_data.labels
    )
    labels.pop(GROUP_LABEL, None)
    previous = f"last_over_time({total}[7d])"
    # Groups are created and deleted in normal operation, so only the absence of all of them is a fault.
    expr = f"count({previous}) unless count({total})" if slo.group_by else f"{previous} unless {total}"
    annotations = {"summary": summary} | slo.missing_data.annotations
    return Alert(slo.missing_data.name or "SloDataMissing", expr, pending, labels, annotations)


def _build_alert_labels(slo: Slo, kind: str, alerting: Alerting) -> dict[str, str]:
    fixed_labels = {"slo": escape_template(slo.name), "scope": slo.scope, "owner": escape_template(slo.owner)}
    if slo.group_by:
        fixed_labels[GROUP_LABEL] = _build_group_template(slo)
    return slo.labels | {"severity": _SEVERITIES[kind]} | alerting.labels | fixed_labels
