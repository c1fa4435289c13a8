"""Fleet-wide commands: status, pause, resume and maintenance windows."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import datetime
from typing import Any

import click

from burnwarden.cli.client import Client
from burnwarden.cli.options import (
    json_option,
    optional_reason_option,
    parse_labels,
    reason_option,
    version_option,
    with_client,
)
from burnwarden.cli.output import (
    format_relative_time,
    format_time,
    print_facts,
    print_json,
    print_table,
    print_text,
)

Item = Mapping[str, Any]


@click.command("status")
@json_option
@with_client
def show_status(client: Client, as_json: bool) -> None:
    """Show the guards, the fleet and what needs attention."""
    status = client.get("status")
    if as_json:
        print_json(status)
        return
    runbooks = status["runbooks"]
    sync_warning = "" if status["synced"] else "; its nodes cannot be read, so nothing is cordoned"
    cluster_name = " ".join(filter(None, (status["backend"], status["cluster"])))
    print_facts(
        [
            ("service", client.url),
            ("cluster", f"{cluster_name}{sync_warning}" if status["backend"] else "none is configured"),
            ("node actions", _format_mode(status)),
            ("GPU nodes", [f"{count:,} {state}" for state, count in status["nodes"].items()]),
            (
                "incidents",
                "{open_incidents:,} open, {needing_attention:,} need attention".format_map(status),
            ),
            ("failed actions", status["failed_actions"] or None),
            ("destinations", status["destinations"] or "none, so no notification is sent"),
            (
                "runbooks",
                f"{runbooks['count']}, loaded {format_relative_time(runbooks['loaded_at'])}",
            ),
            ("not reloaded", runbooks["error"]),
            ("needs a restart", runbooks["restart_required"]),
        ]
    )
    if status["guards"]:
        print_text()
        print_table(
            ("guard", "nodes", "out", "new", "room", "reserve"),
            [
                (
                    *(
                        guard["name"],
                        guard["nodes"],
                        f"{guard['out']}/{guard['max_out']}",
                        f"{guard['new']}/{guard['max_new']}",
                    ),
                    *(guard["room"], guard["reserve"]),
                )
                for guard in status["guards"]
            ],
        )
    if status["maintenance"]:
        print_text()
        _print_windows(status["maintenance"])


@click.command("pause")
@optional_reason_option
@version_option
@json_option
@with_client
def pause_node_actions(client: Client, reason: str, version: str, as_json: bool) -> None:
    """Stop all automatic cordons, drains and releases. Pages and operator commands continue."""
    response = client.post("pause", {"reason": reason, "version": version})
    _print_result(response, "Node actions are paused until `burnwarden resume`.", as_json)


@click.command("resume")
@version_option
@json_option
@with_client
def resume_node_actions(client: Client, version: str, as_json: bool) -> None:
    """Resume automatic node actions. Cordons that were waiting must pass the guards first."""
    _print_result(client.post("resume", {"version": version}), "Node actions are resumed.", as_json)


@click.group("maintenance")
def maintenance_group() -> None:
    """Declare, list and end planned work. An outage that it explains causes no action or strike."""


@maintenance_group.command("list")
@json_option
@with_client
def list_windows(client: Client, as_json: bool) -> None:
    """List current and future maintenance windows."""
    page = client.fetch_items("maintenance")
    if as_json:
        print_json(page)
    else:
        _print_windows(page["items"])


def _parse_zoned_time(_: click.Context, __: click.Parameter, text: str | None) -> str | None:
    if text is None:
        return None
    with suppress(ValueError):
        if (time := datetime.fromisoformat(text)).tzinfo:
            return time.isoformat()
    raise click.BadParameter("include the time zone, as in 2027-03-01T22:00Z or 2027-03-01T14:00-08:00")


@maintenance_group.command("add")
@click.argument("nodes", metavar="[NODE]...", nargs=-1)
@click.option(
    "--label",
    "labels",
    metavar="KEY=VALUE",
    multiple=True,
    callback=parse_labels,
    help="The nodes that have all of these labels.",
)
@click.option("--all", "all_nodes", is_flag=True, help="Every node.")
@click.option("--for", "duration", metavar="DURATION", help="How long, such as 2h.")
@click.option("--from", "starts_at", metavar="TIME", callback=_parse_zoned_time, help="By default, now.")
@click.option("--until", "ends_at", metavar="TIME", callback=_parse_zoned_time, help="In place of --for.")
@reason_option
@json_option
@with_client
def add_window(client: Client, as_json: bool, **window: Any) -> None:
    """Declare a window of planned work."""
    if bool(window["nodes"] or window["labels"]) == window["all_nodes"]:
        raise click.UsageError("name nodes or give --label, or else give --all")
    if bool(window["duration"]) == bool(window["ends_at"]):
        raise click.UsageError("give either --for or --until")
    created = client.post("maintenance", window)
    period = f"from {format_time(created['starts_at'])} to {format_time(created['ends_at'])}"
    _print_result(created, f"Window {created['id']} runs {period}.", as_json)


@maintenance_group.command("end")
@click.argument("window_id", metavar="ID", type=click.IntRange(1))
@with_client
def end_window(client: Client, window_id: int) -> None:
    """End a window now, or cancel one that has not started."""
    client.delete(f"maintenance/{window_id}")
    print_text(f"Window {window_id} has ended.")


def _format_mode(status: Item) -> str:
    if (paused := status["pause"])["paused"]:
        reason_suffix = f": {paused['reason']}" if paused["reason"] else ""
        return f"paused by {paused['by']} {format_relative_time(paused['since'])}{reason_suffix}"
    return (
        "dry run" if status["dry_run"] else "active" if status["backend"] else "recorded as not carried out"
    )


def _print_windows(windows: Iterable[Item]) -> None:
    print_table(
        ("window", "active", "from", "until", "by", "nodes", "reason"),
        [
            (
                window["id"],
                window["active"],
                format_time(window["starts_at"]),
                format_time(window["ends_at"]),
                window["by"],
                _list_targets(window),
                window["reason"],
            )
            for window in windows
        ],
        empty="No planned work.",
    )


def _list_targets(window: Item) -> list[str]:
    nodes = window["nodes"] if len(window["nodes"]) <= 4 else [f"{len(window['nodes']):,} named"]
    return [*nodes, *(f"{key}={value}" for key, value in window["labels"].items())] or ["all"]


def _print_result(response: Item, text: str, as_json: bool) -> None:
    if as_json:
        print_json(response)
    else:
        print_text(text)
