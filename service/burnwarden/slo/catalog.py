"""Turns the documents of any number of SLO files into one catalog."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from enum import Enum, auto

from msgspec import structs

from burnwarden.domain.units import DAY, format_duration
from burnwarden.domain.yaml_document import Document
from burnwarden.slo.alert_windows import read_alert_windows
from burnwarden.slo.model import Catalog, Slo
from burnwarden.slo.openslo import OpenSlo
from burnwarden.slo.pyrra import read_pyrra
from burnwarden.slo.sloth import read_sloth
from burnwarden.slo.timing import BurnWindow

SLOTH_PERIOD_SECONDS = 30 * DAY  # Sloth's own default


class _Format(Enum):
    OPENSLO = auto()
    SLOTH = auto()
    ALERT_WINDOWS = auto()
    PYRRA = auto()


_FORMATS_BY_KIND = {
    "sloth.slok.dev/v1": {"PrometheusServiceLevel": _Format.SLOTH, "AlertWindows": _Format.ALERT_WINDOWS},
    "pyrra.dev/v1alpha1": {"ServiceLevelObjective": _Format.PYRRA},
}
_SUPPORTED_FORMATS = (
    "openslo/v1, openslo/v1alpha, pyrra.dev/v1alpha1, and Sloth's prometheus/v1 and sloth.slok.dev/v1"
)


def read_catalog(documents: Iterable[Document], sloth_period: float = SLOTH_PERIOD_SECONDS) -> Catalog:
    """Raises DocumentError for an SLO that cannot be measured as written."""
    documents_by_format: dict[_Format, list[Document]] = defaultdict(list)
    for document in _flatten_lists(documents):
        documents_by_format[_detect_format(document)].append(document)
    openslo = OpenSlo(documents_by_format[_Format.OPENSLO], default_window=sloth_period)
    entries = list(openslo.iter_slos())
    for document in documents_by_format[_Format.SLOTH]:
        entries += read_sloth(document, sloth_period)
    entries += ((read_pyrra(document), document) for document in documents_by_format[_Format.PYRRA])
    _check_unique_names(entries)
    slos, notes = _apply_alert_windows(
        [slo for slo, _ in entries], documents_by_format[_Format.ALERT_WINDOWS]
    )
    return Catalog(slos, tuple(openslo.iter_trends()), (*openslo.notes, *notes))


def _flatten_lists(documents: Iterable[Document]) -> Iterator[Document]:
    """Yield the objects of YAML and JSON lists, and of the `kind: List` that kubectl prints."""
    for document in documents:
        kind = document.get("kind")
        items = document.get("items") if kind and (kind.text or "").endswith("List") else document
        if items and isinstance(items.content, list):
            yield from _flatten_lists(items.content)
        else:
            yield document


def _detect_format(document: Document) -> _Format:
    api_version, kind = document.get("apiVersion"), document.get("kind")
    version = api_version or document.get("version")
    if version is None:
        raise document.build_error(
            f"apiVersion or version is missing; the formats read are {_SUPPORTED_FORMATS}"
        )
    if api_version and version.text in ("openslo/v1", "openslo/v1alpha"):
        return _Format.OPENSLO
    if not api_version and version.text == "prometheus/v1":
        return _Format.SLOTH
    if not api_version or (formats := _FORMATS_BY_KIND.get(version.text or "")) is None:
        raise version.build_error(
            f"{(version.text or '')[:60]!r} is not supported; the formats read are {_SUPPORTED_FORMATS}"
        )
    if kind is None:
        return next(iter(formats.values()))
    if kind.text not in formats:
        raise kind.build_error(
            f"{version.text} has no kind {(kind.text or '')[:60]!r}; use {' or '.join(formats)}"
        )
    return formats[kind.text]


def _check_unique_names(entries: Iterable[tuple[Slo, Document]]) -> None:
    documents_by_name: dict[str, Document] = {}
    for slo, document in entries:
        if first := documents_by_name.get(slo.name):
            raise document.build_error(
                f"there is already an SLO named {slo.name!r}, at {first.source}:{first.first_line}"
            )
        documents_by_name[slo.name] = document


def _apply_alert_windows(slos: list[Slo], documents: list[Document]) -> tuple[tuple[Slo, ...], list[str]]:
    """Give each SLO the burn windows of its period. Also return a note for each unused document."""
    windows_by_period: dict[float, tuple[BurnWindow, ...]] = {}
    periods_in_use, notes = {slo.window.seconds for slo in slos}, []
    for document in documents:
        period, windows = read_alert_windows(document)
        if windows_by_period.setdefault(period, windows) != windows:
            raise document.build_error(
                f"another AlertWindows has the sloPeriod {format_duration(period)}", "spec", "sloPeriod"
            )
        if period not in periods_in_use:
            cause = (
                "AlertWindows is not used, because no SLO in these files has a window of "
                f"{format_duration(period)}; "
                "`slos.sloth_period` sets the window of Sloth's SLOs"
            )
            notes.append(str(document.build_error(cause, "spec", "sloPeriod")))
    return tuple(
        structs.replace(slo, burn_windows=windows_by_period.get(slo.window.seconds, ())) for slo in slos
    ), notes
