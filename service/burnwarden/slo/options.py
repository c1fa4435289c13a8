"""Validation that all SLO formats share, and the options that no format has a field for."""

import re
import unicodedata
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from decimal import Decimal
from typing import Annotated, Any, Literal

from msgspec import Meta, structs

from burnwarden.domain.runbooks.model import StrictStruct
from burnwarden.domain.units import Duration
from burnwarden.domain.yaml_conversion import convert_document
from burnwarden.domain.yaml_document import Document, Key
from burnwarden.slo.indicators import Query
from burnwarden.slo.model import BudgetKind, Consequence, Events, Slo

SELF_LABEL = "burnwarden_self"
MAX_ALERT_NAME_LENGTH = 200

_PREFIX_PATTERN = re.compile(r"burnwarden[/_]")
_NAME_PATTERN = re.compile(r"\w[\w.:-]{0,199}")
_SCOPE_PATTERN = re.compile(r"[A-Za-z0-9]([A-Za-z0-9_.-]{0,61}[A-Za-z0-9])?")  # must fit a Kubernetes label
_METRIC_PATTERN = r"^[a-zA-Z_:][a-zA-Z0-9_:]*$"

MetricName = Annotated[str, Meta(pattern=_METRIC_PATTERN)]


class SloOptions(StrictStruct, frozen=True, kw_only=True, rename="kebab"):
    """Set with the annotations `burnwarden/KEY` or the labels `burnwarden_KEY`."""

    budget: BudgetKind = "reliability"
    owner: str = ""
    scope: str = ""
    consequence: Consequence | None = None
    unit: str = ""
    min_bad_events: Annotated[int, Meta(ge=0)] | None = None
    in_flight: Duration = Duration(0)
    intermittent: bool = False
    grouped: bool = True  # false: one budget, even if the queries aggregate by labels
    ledger: Literal["prometheus", "jobs"] = "prometheus"
    spent_by: Literal["cordons"] | None = None
    page_alert: MetricName | None = None
    ticket_alert: MetricName | None = None
    below_target_alert: MetricName | None = None
    record: MetricName | None = None  # on an SLI: record it as a trend


def read_options(document: Document, *mappings: Document | None) -> SloOptions:
    """Read the options from label and annotation `mappings`. Later mappings override earlier ones."""
    entries = {
        _PREFIX_PATTERN.sub("", key).replace("_", "-"): value
        for mapping in mappings
        if mapping and isinstance(mapping.content, dict)
        for key, value in mapping.content.items()
        if _PREFIX_PATTERN.match(key) and key != SELF_LABEL
    }
    options_document = Document(document.origin, document.first_line, entries)
    options = convert_document(options_document, SloOptions)
    if options.scope and not _SCOPE_PATTERN.fullmatch(options.scope):
        raise options_document.build_error(
            "scope: use at most 63 ASCII letters, digits, '-', '_' and '.'", "scope"
        )
    if options.consequence == "freeze" and options.budget != "reliability":
        raise options_document.build_error(
            f"consequence: a freeze does not restore {options.budget}; use page or ticket", "consequence"
        )
    return options


def apply_options(slo: Slo, options: SloOptions, document: Document) -> Slo:
    if not _NAME_PATTERN.fullmatch(slo.name):
        raise document.build_error(
            f"{slo.name[:60]!r} is not a valid SLO name; use up to 200 letters, digits, '-', '_' and '.'"
        )
    if not slo.group_by or options.ledger != "prometheus":  # the job ledger has no labels to group by
        slo = structs.replace(slo, group_sli=None)
    changes: dict[str, Any] = {}
    if options.in_flight:
        counters = slo.counters
        if not (isinstance(slo.sli, Events) and counters and len(counters.good) == len(counters.total) == 1):
            raise document.build_error("in-flight needs an SLI of one good counter over one total counter")
        changes["sli"] = structs.replace(slo.sli, in_flight=float(options.in_flight))
        if slo.group_by and isinstance(slo.group_sli, Events):
            changes["group_sli"] = structs.replace(slo.group_sli, in_flight=float(options.in_flight))
    if options.min_bad_events is not None:
        changes["min_bad_events"] = options.min_bad_events
    elif not (isinstance(slo.sli, Events) or slo.method == "timeslices"):
        changes["min_bad_events"] = 0  # a ratio or a gauge has no events to count
    default_consequence = "ticket" if options.budget != "reliability" or slo.page.disabled else "freeze"
    return structs.replace(
        slo,
        budget=options.budget,
        owner=options.owner or slo.labels.get("owner") or slo.labels.get("team") or options.budget,
        scope=options.scope or to_slug(slo.service) or to_slug(slo.name) or "default",
        consequence=options.consequence
        or ("none" if slo.page.disabled and slo.ticket.disabled else default_consequence),
        unit=options.unit
        or ("minutes" if slo.weighted_by_time and slo.method == "occurrences" else slo.unit),
        intermittent=options.intermittent,
        ledger=options.ledger,
        cordons_spend=options.spent_by == "cordons",
        page=structs.replace(slo.page, name=options.page_alert or slo.page.name),
        ticket=structs.replace(slo.ticket, name=options.ticket_alert or slo.ticket.name),
        below_target_alert=options.below_target_alert or "",
        **changes,
    )


def sanitize_alert_labels(labels: Mapping[str, str]) -> dict[str, str]:
    """Keys such as `app.kubernetes.io/name` become valid label names, as they do in Prometheus."""
    return {
        re.sub(r"^(?=\d)|^_+|\W", "_", key, flags=re.ASCII): value
        for key, value in labels.items()
        if key and (key == SELF_LABEL or not _PREFIX_PATTERN.match(key))
    }


def check_alert_name(name: str, document: Document, *path: Key) -> None:
    """Prometheus accepts any label value as the name of an alert."""
    if len(name) > MAX_ALERT_NAME_LENGTH or not name.isprintable():
        raise document.build_error(
            f"an alert name must be one line of at most {MAX_ALERT_NAME_LENGTH} characters", *path
        )


def check_templates(*documents: Document | None) -> None:
    """Reject an unclosed template, for which Prometheus would reject the whole rule file."""
    for document in filter(None, documents):
        if isinstance(document.content, dict):
            check_templates(*document.content.values())
        elif document.text and "{{" in document.text.rpartition("}}")[2]:
            raise document.build_error("this opens a template with {{ and does not close it")


def to_slug(text: str) -> str:
    ascii_text = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    return re.sub(r"[^A-Za-z0-9_.]+", "-", ascii_text)[:63].strip("-_.")


def to_fraction(percent: float) -> float:
    """Convert 99.9 to exactly 0.999, which floating-point division does not."""
    return float(Decimal(repr(percent)) / 100)


def parse_target_percent(percent: float, document: Document, *path: Key) -> float:
    if not 1 <= percent < 100:
        raise document.build_error(
            f"{path[-1]} is a percentage from 1 to below 100, such as 99.9; 100 leaves no budget", *path
        )
    return to_fraction(percent)


@contextmanager
def locate_errors(document: Document, *path: Key) -> Iterator[None]:
    """Convert a ValueError into a DocumentError with the file and line of `path`."""
    try:
        yield
    except ValueError as error:
        raise document.build_error(str(error), *path) from None


def read_query(text: str, document: Document, *path: Key) -> Query:
    with locate_errors(document, *path):
        return Query.read(text)
