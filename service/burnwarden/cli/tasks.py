"""Commands that run tasks on nodes, and list and show their runs."""

import math
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

import click

from burnwarden.cli.client import Client
from burnwarden.cli.options import json_option, limit_option, optional_reason_option, with_client
from burnwarden.cli.output import (
    format_relative_time,
    format_time,
    print_facts,
    print_json,
    print_more,
    print_table,
    print_text,
)
lazy from burnwarden.domain.units import format_duration

Item = Mapping[str, Any]
_STATES = ("queued", "admitted", "running", "stopping", "finished", "cancelled")
_OUTCOMES = ("succeeded", "failed", "inconclusive")


@click.group("task")
def task_group() -> None:
    """Run a task, such as a reboot or a load test, on a node; list and show the runs."""


@task_group.command("run")
@click.argument("name")
@click.argument("node")
@optional_reason_option
@click.option("--wait", is_flag=True, help="Wait until it ends, and exit with 1 unless it succeeded.")
@json_option
@with_client
def run_task(client: Client, name: str, node: str, reason: str, wait: bool, as_json: bool) -> None:
    """Cordon NODE if necessary, and run the task NAME once the node is empty."""
    task = client.post("tasks", {"task": name, "node": node, "reason": reason})
    if not as_json:
        print_text(
            f"Task {task['id']} ({task['task']}) starts once {task['node']} is cordoned and empty. "
            f"`burnwarden incident {task['incident']}` shows what it waits for."
        )
    if wait:
        task = client.poll_until(f"tasks/{task['id']}", lambda item: item["finished_at"], math.inf)
    if as_json:
        print_json(task)
    elif wait:
        _print_task(task)
    if wait and task["outcome"] != "succeeded":
        raise click.exceptions.Exit(1)


@task_group.command("list")
@click.option("--node", metavar="NAME")
@click.option("--task", metavar="NAME")
@click.option("--state", type=click.Choice(_STATES))
@click.option("--outcome", type=click.Choice(_OUTCOMES))
@click.option("--incident", type=click.IntRange(1), metavar="ID")
@limit_option
@json_option
@with_client
def list_tasks(client: Client, limit: int, as_json: bool, **filters: Any) -> None:
    """List task runs, the newest first."""
    page = client.fetch_items("tasks", limit, **filters)
    if as_json:
        print_json(page)
        return
    print_tasks(page["items"])
    print_more(page)


@task_group.command("show")
@click.argument("task_id", metavar="ID", type=click.IntRange(1))
@json_option
@with_client
def show_task(client: Client, task_id: int, as_json: bool) -> None:
    """Show a task run, with its output."""
    task = client.get(f"tasks/{task_id}")
    if as_json:
        print_json(task)
    else:
        _print_task(task)


def print_tasks(tasks: list[Item]) -> None:
    print_table(
        ("id", "task", "node", "incident", "state", "requested", "duration", "message"),
        [
            (
                *(task["id"], task["task"], task["node"], task["incident"], _format_state(task)),
                format_relative_time(task["requested_at"]),
                _format_run_time(task),
                task["blocked_reason"] or task["message"],
            )
            for task in tasks
        ],
        empty="No task runs.",
    )


def _print_task(task: Item) -> None:
    print_facts(
        [
            *((key, task[key]) for key in ("id", "task", "node", "incident")),
            ("state", _format_state(task)),
            ("blocked because", task["blocked_reason"]),
            ("message", task["message"]),
            ("requested", f"{format_time(task['requested_at'])} by {task['requested_by']}"),
            ("reason", task["reason"]),
            *((key, format_time(task[f"{key}_at"])) for key in ("started", "rebooted", "finished")),
            ("deadline", None if task["finished_at"] else format_time(task["deadline"])),
        ]
    )
    if task["output"]:
        print_text(f"\n{task['output'].rstrip()}")


def _format_state(task: Item) -> str:
    return "timed out" if task["timed_out"] else str(task["outcome"] or task["state"])


def _format_run_time(task: Item) -> str:
    if not task["started_at"]:
        return ""
    ended_at = datetime.fromisoformat(task["finished_at"]) if task["finished_at"] else datetime.now(UTC)
    return format_duration(max((ended_at - datetime.fromisoformat(task["started_at"])).total_seconds(), 0))
