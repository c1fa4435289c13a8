"""The scorecard, the list of outages and the vendor claim as CSV and Markdown."""

import re
from collections.abc import AsyncIterator, Iterator, Sequence
from itertools import groupby

from msgspec.structs import astuple

from burnwarden.domain.scorecard import tables
from burnwarden.domain.scorecard.metrics import format_value
from burnwarden.domain.scorecard.model import Scorecard
from burnwarden.domain.scorecard.vendor_claims import VendorClaim
from burnwarden.domain.units import format_timestamp
from burnwarden.workflows.queries import export_formats
from burnwarden.workflows.scorecard.outages import Batches, NodeOutage

_NUMBER_OR_DATE = re.compile(r"\d[-+\d.,:/eE]*")


def render_scorecard_markdown(card: Scorecard) -> str:
    return export_formats.render_report(tables.format_title(card), tables.build_tables(card))


def render_scorecard_csv(card: Scorecard) -> str:
    """Write one metric per row, with its period, so that the files of several periods can be joined."""
    headings = ("since", "until", "pool", "section", "name", "label", "value", "previous", "unit", "basis")
    return export_formats.render_csv(
        [headings, *((card.since, card.until, card.pool, *row) for row in _iter_csv_rows(card))]
    )


def _iter_csv_rows(card: Scorecard) -> Iterator[tuple[object, ...]]:
    for section, layer in card.layers.items():
        for key, metric in layer.figures.items():
            yield section, key, metric.label, metric.value, metric.previous, metric.unit, metric.of
    for loss in card.causes:
        yield (
            "causes",
            loss.cause,
            "Recoverable",
            loss.gpu_hours,
            None,
            "GPU-h",
            "cordoned, or allocated to work that was lost",
        )
        yield (
            "causes",
            loss.cause,
            "Useful",
            loss.useful_gpu_hours,
            None,
            "GPU-h",
            "recoverable times the MFU",
        )
        if card.currency:
            yield "causes", loss.cause, "Cost", loss.cost, None, card.currency, "recoverable times the price"
    for overruled in card.overruled:
        yield (
            "overruled",
            overruled.node,
            overruled.cause,
            overruled.incident,
            None,
            "incident",
            f"by {overruled.by} at {format_timestamp(overruled.at.timestamp())}",
        )
    for lemon in card.lemons:
        yield "lemons", lemon.node, "Failures", lemon.episodes, None, "", "the most within one lemon window"


def render_vendor_claim_csv(claim: VendorClaim) -> str:
    """Identifiers get a prefix, because a spreadsheet converts even quoted digits and drops leading zeros."""
    headings = (
        *("since", "until", "node", "pool", "gpus", "downtime_hours", "downtime_gpu_hours", "fault_hours"),
        *("cordoned_hours", "causes", "serial_numbers", "gpu_uuids", "xids", "incidents"),
        *("repair_attempt_count", "repair_attempts"),
    )
    rows = (
        (
            *(claim.since, claim.until, _mark_as_text(node.node), _mark_as_text(node.pool), node.gpus),
            *(node.downtime_hours, node.downtime_gpu_hours, node.fault_hours, node.cordoned_hours),
            node.causes,
            [f"S/N {serial_number}" for serial_number in node.serial_numbers],
            [_mark_as_text(uuid) for uuid in node.gpu_uuids],
            [f"XID {xid}" for xid in node.xids],
            [f"#{incident_id}" for incident_id in node.incidents],
            len(node.repair_attempts),
            [
                f"{attempt.task} {attempt.outcome or 'running'} ({attempt.started_at:%Y-%m-%dT%H:%MZ})"
                for attempt in node.repair_attempts
            ],
        )
        for node in claim.nodes
    )
    return export_formats.render_csv([headings, *rows])


def _mark_as_text(name: str) -> str:
    return f"'{name}" if _NUMBER_OR_DATE.fullmatch(name) else name


async def stream_outages_csv(batches: Batches) -> AsyncIterator[str]:
    yield export_formats.render_csv([NodeOutage.__struct_fields__])
    async for outages in batches:
        yield export_formats.render_csv(map(astuple, outages))


async def stream_outages_markdown(batches: Batches) -> AsyncIterator[str]:
    yield export_formats.render_report("Node outages", ())
    async for outages in batches:
        yield export_formats.render_sections(
            _build_node_table(node, list(node_outages))
            for node, node_outages in groupby(outages, lambda outage: outage.node)
        )


def _build_node_table(node: str, outages: Sequence[NodeOutage]) -> tables.ReportTable:
    rows = [
        (
            outage.incident,
            outage.cause,
            *(
                format_timestamp(timestamp.timestamp()) if timestamp else ""
                for timestamp in (outage.fault_at, outage.fault_ended_at, outage.returned_at)
            ),
            format_value(outage.out_hours, "h"),
            "; ".join(outage.alerts),
        )
        for outage in outages
    ]
    lost_gpu_hours = format_value(sum(outage.out_gpu_hours for outage in outages), "GPU-h")
    headings = ("Incident", "Cause", "Fault began", "Fault ended", "Back in service", "Out", "Alerts")
    return tables.ReportTable(
        node, headings, rows, f"Outages: {len(outages)}. Out of service: {lost_gpu_hours}."
    )
