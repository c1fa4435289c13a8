"""The `scorecard`, `outages`, `vendor-claim` and `postmortem` commands."""

from collections.abc import Iterable
from typing import Any

import click
lazy from msgspec import convert

from burnwarden.cli.client import Client
from burnwarden.cli.options import json_option, limit_option, since_option, until_option, with_client
from burnwarden.cli.output import format_time, print_json, print_page, print_table, print_text
lazy from burnwarden.domain.scorecard import tables
lazy from burnwarden.domain.scorecard.model import Scorecard
lazy from burnwarden.domain.scorecard.tables import ReportTable

_FILE_EXTENSIONS = {"csv": "csv", "markdown": "md"}
_REPORT_TIMEOUT_SECONDS = 120
_pool_option = click.option("--pool", help="Only this pool's nodes and jobs.")
_format_option = click.option(
    "--format",
    "output_format",
    type=click.Choice(["table", "json", *_FILE_EXTENSIONS]),
    default="table",
    show_default=True,
)


def print_report_tables(title: str, report_tables: Iterable[ReportTable]) -> None:
    print_text(title, bold=True)
    for table in report_tables:
        print_text(f"\n{table.title}", bold=True, underline=True)
        if table.note:
            print_text(table.note)
        if not table.headings:
            print_text("\n".join(f"- {line}" for (line,) in table.rows))
        elif table.rows or not table.note:
            print_table(table.headings, table.rows)


@click.command("scorecard")
@since_option
@until_option
@_pool_option
@click.option("--job-nodes", type=click.IntRange(1), help="The size of the job to forecast for.")
@click.option("--checkpoint-time", metavar="DURATION", help="How long a checkpoint stops that job.")
@_format_option
@json_option
@with_client
def show_scorecard(client: Client, output_format: str, as_json: bool, **params: Any) -> None:
    """Report workload, fleet and facility reliability over a period, beside the period before.

    By default the period is the last 28 days.
    """
    client.timeout = _REPORT_TIMEOUT_SECONDS
    if as_json or output_format == "json":
        print_json(client.get("scorecard", **params))
    elif output_format in _FILE_EXTENSIONS:
        _print_file(client, "scorecard", output_format, params)
    else:
        report = convert(client.get("scorecard", **params), Scorecard)
        print_report_tables(tables.format_title(report), tables.build_tables(report))


@click.command("outages")
@click.argument("node", required=False)
@since_option
@until_option
@_pool_option
@_format_option
@json_option
@limit_option
@with_client
def list_outages(client: Client, output_format: str, as_json: bool, limit: int, **params: Any) -> None:
    """List the times that NODE, or each node, was faulty or out, with the alerts that show it.

    By default the period is the last 28 days. CSV and Markdown contain all of them.
    """
    client.timeout = _REPORT_TIMEOUT_SECONDS
    if output_format in _FILE_EXTENSIONS and not as_json:
        _print_file(client, "outages", output_format, params)
        return
    page = client.fetch_items("outages", limit, **params)
    print_page(
        page,
        ("node", "incident", "cause", "fault began", "back in service", "out", "alerts"),
        [
            (
                item["node"],
                item["incident"],
                item["cause"],
                format_time(item["fault_at"]),
                format_time(item["returned_at"]) or ("not yet" if item["cordoned_at"] else "never out"),
                f"{item['out_hours']:,.1f} h",
                item["alerts"],
            )
            for item in page["items"]
        ],
        empty="No outages in this period.",
        as_json=as_json or output_format == "json",
    )


@click.command("vendor-claim")
@click.argument("node", required=False)
@since_option
@until_option
@_pool_option
@click.option(
    "--format", "output_format", type=click.Choice(["csv", "json"]), default="csv", show_default=True
)
@json_option
@with_client
def export_vendor_claim(client: Client, output_format: str, as_json: bool, **params: Any) -> None:
    """Export the downtime, serial numbers, UUIDs, XIDs and repair attempts of NODE, or of each faulty node.

    By default the period is the last 28 days.
    """
    client.timeout = _REPORT_TIMEOUT_SECONDS
    if as_json or output_format == "json":
        print_json(client.get("vendor-claim", **params))
    else:
        _print_file(client, "vendor-claim", output_format, params)


def _print_file(client: Client, report: str, output_format: str, params: dict[str, Any]) -> None:
    print_text(client.get(f"{report}.{_FILE_EXTENSIONS[output_format]}", **params).removesuffix("\n"))


@click.command("postmortem")
@click.argument("incident", type=click.IntRange(1))
@with_client
def print_postmortem(client: Client, incident: int) -> None:
    """Print a Markdown draft of an incident's postmortem."""
    print_text(client.get(f"incidents/{incident}/postmortem").removesuffix("\n"))
