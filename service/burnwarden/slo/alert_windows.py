"""Reads Sloth's AlertWindows resource: the burn-rate windows for the SLOs of one period."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from burnwarden.domain.units import Duration, format_duration
from burnwarden.domain.yaml_conversion import convert_document
from burnwarden.domain.yaml_document import Document
from burnwarden.slo.openslo_spec import Spec
from burnwarden.slo.timing import BurnWindow


class _Window(Spec, frozen=True, kw_only=True):
    error_budget_percent: Annotated[float, Meta(gt=0, le=100)]
    short_window: Duration
    long_window: Duration


class _WindowPair(Spec, frozen=True, kw_only=True):
    quick: _Window
    slow: _Window


class _Spec(Spec, frozen=True, kw_only=True):
    slo_period: Duration
    page: _WindowPair
    ticket: _WindowPair


class _Resource(Struct, frozen=True):
    spec: _Spec


def read_alert_windows(document: Document) -> tuple[float, tuple[BurnWindow, ...]]:
    """Return the SLO period in seconds and its four windows. Raises DocumentError."""
    spec = convert_document(document, _Resource).spec

    def build_window(alert: Literal["page", "ticket"], speed: str, window: _Window) -> BurnWindow:
        if not 1 <= window.short_window <= window.long_window <= spec.slo_period:
            raise document.build_error(
                f"shortWindow ({format_duration(window.short_window)}) must be between 1s and longWindow "
                f"({format_duration(window.long_window)}), which must not exceed "
                f"sloPeriod ({format_duration(spec.slo_period)})",
                "spec",
                alert,
                speed,
            )
        factor = window.error_budget_percent / 100 * spec.slo_period / window.long_window
        return BurnWindow(alert=alert, long=window.long_window, short=window.short_window, factor=factor)

    return float(spec.slo_period), (
        build_window("page", "quick", spec.page.quick),
        build_window("page", "slow", spec.page.slow),
        build_window("ticket", "quick", spec.ticket.quick),
        build_window("ticket", "slow", spec.ticket.slow),
    )
