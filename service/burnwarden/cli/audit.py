"""The `audit` command, which lists the audit log."""

from collections.abc import Mapping
from typing import Any

import click

from burnwarden.cli.client import Client
from burnwarden.cli.options import json_option, limit_option, since_option, until_option, with_client
from burnwarden.cli.output import format_time, print_page

_MAX_LISTED_NODES = 3


@click.command("audit")
@click.option("--actor", metavar="NAME", help="A person or a token.")
@click.option("--node", metavar="NAME")
@click.option("--outcome", type=click.Choice(("succeeded", "refused", "failed", "partial")))
@since_option
@until_option
@limit_option
@json_option
@with_client
def list_audit_entries(client: Client, limit: int, as_json: bool, **filters: Any) -> None:
    """List the requests that changed something or were refused, newest first."""
    page = client.fetch_items("audit", limit, **filters)
    print_page(
        page,
        ("time", "actor", "role", "source", "request", "nodes", "outcome", "reason"),
        [
            (
                *(format_time(entry["at"]), entry["actor"], entry["role"], entry["source"]),
                *(_format_request(entry), _format_nodes(entry["nodes"]), entry["outcome"]),
                " | ".join(filter(None, (entry["reason"], entry["detail"]))),
            )
            for entry in page["items"]
        ],
        empty="No audit entries.",
        as_json=as_json,
    )


def _format_request(entry: Mapping[str, Any]) -> str:
    request = entry["request"].replace("/api/v1/", "", 1) or f"{entry['request_count']:,} requests"
    return " ".join([request, *(f"{name}={value}" for name, value in entry["parameters"].items())])


def _format_nodes(nodes: list[str]) -> str:
    return f"{nodes[0]} and {len(nodes) - 1:,} more" if len(nodes) > _MAX_LISTED_NODES else ", ".join(nodes)
