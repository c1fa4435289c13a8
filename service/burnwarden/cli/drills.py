"""The `drill` commands."""

import time
from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Any

import click

from burnwarden.cli.client import Client, ClientError, quote_path_segment
from burnwarden.cli.options import json_option, limit_option, with_client
from burnwarden.cli.output import (
    format_relative_time,
    format_time,
    print_facts,
    print_json,
    print_more,
    print_page,
    print_table,
    print_text,
)

Item = Mapping[str, Any]
_EXIT_CODES = {"passed": 0, "failed": 1, "skipped": 3}
_COLOURS = {"passed": "green", "failed": "red", "skipped": "yellow"}
_POLL_INTERVAL_SECONDS = 0.25
_OUTAGE_TIMEOUT_SECONDS = 120.0  # a run survives a restart of the service, so polling must too
_SLOW_HOP_SECONDS = 5.0  # a hop that has run for longer is printed with what it is waiting for


@click.group("drill")
def drill_group() -> None:
    """Prove that a gate still works, from a synthetic metric to its observed effect."""


@drill_group.command("list")
@json_option
@with_client
def list_drills(client: Client, as_json: bool) -> None:
    """List the drills, and when each last passed."""
    page = client.fetch_items("drills")
    rows = [
        (
            item["name"],
            item["kind"],
            (format_relative_time(item["last_proven_at"]) or "never")
            + (" (overdue)" if item["overdue"] else ""),
            format_relative_time(item["next_run_at"]),
            (item["last_run"] or {}).get("state"),
            item["unable"] or _format_cause(item["last_run"] or {}),
        )
        for item in page["items"]
    ]
    headings = ("drill", "kind", "proven", "next", "last run", "why")
    print_page(page, headings, rows, empty="No drills.", as_json=as_json)


@drill_group.command("run")
@click.argument("name")
@click.option("--no-wait", is_flag=True, help="Start the run and return.")
@json_option
@with_client
def run_drill(client: Client, name: str, no_wait: bool, as_json: bool) -> None:
    """Run a drill, and show the result of each hop.

    Exits with 0 if it passed, 1 if it failed, 2 if the service is unreachable or the drill is unknown, and 3
    if it was skipped. The run continues if this command is stopped.
    """
    item = client.post(f"drills/{quote_path_segment(name)}/runs")
    if not as_json and item["subject"]:
        print_text(f"Run {item['id']} of {item['drill']}, on {item['subject']}")
    printed_hops: set[tuple[str, str]] = set()
    for item in [item] if no_wait else _poll_run(client, item):  # noqa: B020
        for hop in () if as_json else item["hops"]:
            if (key := (hop["name"], hop["state"])) not in printed_hops and _should_print_hop(hop):
                printed_hops.add(key)
                _print_hop(hop)
    if as_json:
        print_json(item)
    else:
        _print_outcome(item)
    raise SystemExit(_EXIT_CODES.get(item["state"], 0))


@drill_group.command("show")
@click.argument("name", metavar="RUN|DRILL")
@json_option
@with_client
def show_run(client: Client, name: str, as_json: bool) -> None:
    """Show a run by its id, or a drill's last run."""
    drill_status = {} if name.isdecimal() else client.get(f"drills/{quote_path_segment(name)}")
    item = drill_status["last_run"] if drill_status else client.get(f"drill-runs/{quote_path_segment(name)}")
    if as_json:
        print_json(drill_status or item)
        return
    if drill_status:
        schedule = drill_status["schedule"] and f"{drill_status['schedule']} ({drill_status['timezone']})"
        proven = format_time(drill_status["last_proven_at"]) or "never"
        print_facts(
            [
                ("Title", drill_status["title"]),
                ("Schedule", schedule),
                ("Next run", format_time(drill_status["next_run_at"])),
                ("Proven", proven + (" (overdue)" if drill_status["overdue"] else "")),
                ("Cannot run", drill_status["unable"]),
            ]
        )
        print_text()
    if item is None:
        print_text("It has not run yet.")
        return
    subject_suffix = f", on {item['subject']}" if item["subject"] else ""
    print_text(
        f"Run {item['id']} of {item['drill']}{subject_suffix}, "
        f"started by {item['by']} at {format_time(item['started_at'])}"
    )
    for hop in item["hops"]:
        if hop["started_at"]:
            _print_hop(hop)
    _print_outcome(item)


@drill_group.command("runs")
@click.argument("name", required=False)
@click.option("--state", type=click.Choice(["running", *_EXIT_CODES]), help="Only runs in this state.")
@limit_option
@json_option
@with_client
def list_runs(client: Client, name: str | None, state: str | None, limit: int, as_json: bool) -> None:
    """List runs, newest first."""
    page = client.fetch_items("drill-runs", limit, drill=name, state=state)
    if as_json:
        print_json(page)
        return
    rows = [
        (
            item["id"],
            item["drill"],
            format_time(item["started_at"]),
            item["by"],
            item["subject"],
            item["state"],
            _format_cause(item),
        )
        for item in page["items"]
    ]
    print_table(("run", "drill", "started", "by", "on", "state", "why"), rows, empty="No runs.")
    print_more(page)


def _poll_run(client: Client, item: Item) -> Iterator[Item]:
    last_response_at = time.monotonic()
    yield item
    while item["state"] == "running":
        time.sleep(_POLL_INTERVAL_SECONDS)
        try:
            item, last_response_at = client.get(f"drill-runs/{item['id']}"), time.monotonic()
        except ClientError as error:
            if (error.status or 500) < 500 or time.monotonic() - last_response_at > _OUTAGE_TIMEOUT_SECONDS:
                raise
        yield item


def _should_print_hop(hop: Item) -> bool:
    if hop["state"] != "running" or not hop["detail"]:
        return bool(hop["ended_at"])
    return time.time() - datetime.fromisoformat(hop["started_at"]).timestamp() > _SLOW_HOP_SECONDS


def _print_hop(hop: Item) -> None:
    state = "waiting" if hop["state"] == "running" else hop["state"]
    duration = "" if hop["seconds"] is None else f"{hop['seconds']:.1f}s"
    click.echo(f"  {click.style(state.ljust(7), fg=_COLOURS.get(state))}  ", nl=False)
    print_text(f"{hop['name']:<12}  {duration:>6}  {hop['detail']}")


def _print_outcome(item: Item) -> None:
    state = item["state"]
    if state == "running":
        print_text(f"Still running. `burnwarden drill show {item['id']}` shows its progress.")
    elif state == "passed":
        unproven = [hop["name"] for hop in item["hops"] if hop["state"] == "skipped"]
        print_text("Passed." + (f" Not tested: {', '.join(unproven)}." if unproven else ""), fg="green")
    else:
        print_text(
            f"{state.capitalize()}{' at ' if item['broken_hop'] else ': '}{_format_cause(item)}",
            fg=_COLOURS[state],
        )
        if item["mend"]:
            print_text(f"Suggested fix: {item['mend']}")


def _format_cause(item: Item) -> str:
    return f"{item['broken_hop']}: {item['reason']}" if item.get("broken_hop") else item.get("reason", "")
