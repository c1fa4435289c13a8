"""The `actions` command, which lists and retries outbox actions."""

from collections.abc import Mapping
from typing import Any

import click

from burnwarden.cli.client import Client
from burnwarden.cli.options import json_option, limit_option, with_client
from burnwarden.cli.output import format_relative_time, print_json, print_more, print_table, print_text

_STATES = ("pending", "running", "done", "skipped", "folded", "failed")


def format_action_kind(action: Mapping[str, Any]) -> str:
    """Return `page` for an action that opens a page, and `resolve page` for one that resolves it."""
    kind: str = action["kind"]
    return kind if action["verb"] in (None, "raise") else f"{action['verb']} {kind}"


@click.command("actions")
@click.option("--state", type=click.Choice(_STATES))
@click.option("--kind", metavar="KIND", help="cordon, uncordon, drain, page, ticket, notify, freeze...")
@click.option("--incident", metavar="ID", type=click.IntRange(1))
@click.option("--destination", metavar="NAME")
@click.option("--retry", metavar="ID", type=click.IntRange(1), help="Retry this failed action.")
@limit_option
@json_option
@with_client
def list_actions(client: Client, retry: int | None, limit: int, as_json: bool, **filters: Any) -> None:
    """List cordons, pages, tickets and other actions, newest first, or retry one that failed."""
    response = (
        client.post(f"actions/{retry}/retry") if retry else client.fetch_items("actions", limit, **filters)
    )
    if as_json:
        print_json(response)
    elif retry:
        print_text(
            f"The action is being retried. `burnwarden incidents {response['id']}` shows its progress."
        )
    else:
        print_table(
            ("id", "incident", "created", "action", "to", "state", "failures", "result"),
            [
                (
                    *(action["id"], action["incident"], format_relative_time(action["created_at"])),
                    format_action_kind(action),
                    *(action["destination"], action["state"], action["failures"], action["result"]),
                )
                for action in response["items"]
            ],
            empty="No actions.",
        )
        print_more(response)
