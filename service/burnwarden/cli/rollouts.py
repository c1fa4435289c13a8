"""Commands that start, follow and steer rollouts."""

import time
from typing import Any

import click

from burnwarden.cli.client import Client
from burnwarden.cli.options import (
    json_option,
    label_option,
    limit_option,
    optional_reason_option,
    reason_option,
    with_client,
)
from burnwarden.cli.output import format_time, print_facts, print_json, print_more, print_table, print_text
lazy from burnwarden.domain.units import format_duration

type Item = dict[str, Any]

_NODE_STATES = ("passed", "failed", "skipped", "active", "pending")
_WATCH_INTERVAL_SECONDS = 1.0
_PLAN_TIMEOUT_SECONDS = 120

id_argument = click.argument("rollout_id", metavar="[ID]", type=click.IntRange(1), required=False)


@click.group("rollout")
def rollout_group() -> None:
    """Run one task on many nodes, a few at a time. ID may be omitted if only one rollout is unfinished."""


@rollout_group.command("start")
@click.option("--nodes", metavar="HOSTLIST", default="", help="Such as 'gpu-[001-040],gpu-077'.")
@label_option
@click.option("--task", required=True, metavar="NAME", help="One of the configured `tasks`.")
@click.option(
    "--max-unavailable",
    type=click.IntRange(1),
    default=1,
    show_default=True,
    metavar="N",
    help="How many nodes may be out at once.",
)
@click.option(
    "--max-failures",
    type=click.IntRange(0),
    default=0,
    show_default=True,
    metavar="N",
    help="Halt when more nodes than this have failed.",
)
@click.option(
    "--drain",
    type=click.Choice(["wait", "evict"]),
    default="wait",
    show_default=True,
    help="Wait for each node's jobs, or evict them.",
)
@click.option("--scope", default="", metavar="SCOPE", help="Wait while it is frozen.  [default: cluster]")
@click.option("--ignore-budget", is_flag=True, help="Proceed even if it overspends the capacity budget.")
@reason_option
@click.option("--dry-run", is_flag=True, help="Print the plan, and start nothing.")
@json_option
@with_client
def start_rollout(client: Client, dry_run: bool, as_json: bool, **body: Any) -> None:
    """Cordon, drain, run the task, test and release each node. It returns once the rollout is recorded."""
    if bool(body["nodes"]) == bool(body["labels"]):
        raise click.UsageError("give either --nodes or --label")
    client.timeout = _PLAN_TIMEOUT_SECONDS
    response = client.post("rollouts/plan" if dry_run else "rollouts", body)
    if as_json:
        print_json(response)
    elif dry_run:
        _print_plan(response, evicts=body["drain"] == "evict")
    else:
        print_text(
            f"Rollout {response['id']} runs {response['task']} on {response['total']:,} nodes. "
            f"`burnwarden rollout status {response['id']} --watch` follows it."
        )


@rollout_group.command("list")
@limit_option
@json_option
@with_client
def list_rollouts(client: Client, limit: int, as_json: bool) -> None:
    """List rollouts, newest first."""
    _print_rollouts(client.fetch_items("rollouts", limit), as_json)


@rollout_group.command("status")
@id_argument
@click.option("--watch", is_flag=True, help="Follow it until it stops; exit 0 only if every node passed.")
@json_option
@with_client
def show_status(client: Client, rollout_id: int | None, watch: bool, as_json: bool) -> None:
    """Show a rollout's progress. Without ID: the unfinished one, or else the newest."""
    if rollout_id is None:
        page = client.fetch_items("rollouts")
        candidates = [item for item in page["items"] if not item["ended_at"]] or page["items"][:1]
        if len(candidates) != 1 and not watch:
            _print_rollouts(page | {"items": candidates}, as_json)
            return
        rollout_id = _get_only_id(candidates)
    rollout = client.get(f"rollouts/{rollout_id}")
    previous_line = ""
    while watch and (rollout["state"] == "running" or rollout["active"]):
        if (line := _format_progress(rollout)) != previous_line:
            print_text(previous_line := line, err=as_json)
        time.sleep(_WATCH_INTERVAL_SECONDS)
        rollout = client.get(f"rollouts/{rollout_id}")
    _print_rollout(client, rollout, as_json)
    if watch and rollout["passed"] != rollout["total"]:
        raise SystemExit(1)


def _add_command(name: str, help_text: str) -> None:
    @rollout_group.command(name, help=help_text)
    @id_argument
    @optional_reason_option
    @json_option
    @with_client
    def send_command(client: Client, rollout_id: int | None, reason: str, as_json: bool) -> None:
        rollout_id = rollout_id or _get_only_id(
            [item for item in client.fetch_items("rollouts")["items"] if not item["ended_at"]]
        )
        rollout = client.post(f"rollouts/{rollout_id}/{name}", {"reason": reason})
        if as_json:
            print_json(rollout)
        else:
            print_text(f"Rollout {rollout_id} is {rollout['state']}: {_format_progress(rollout)}.")


_add_command("pause", "Start no further task. Nodes whose task has started finish.")
_add_command("resume", "Continue after a pause or a halt. A failed node stays out.")
_add_command("abort", "Skip the remaining nodes. Nodes whose task has started finish.")


def _get_only_id(candidates: list[Item]) -> int:
    if not candidates:
        raise click.ClickException("no rollout is unfinished; `burnwarden rollout list` lists all of them")
    if len(candidates) > 1:
        rollout_ids = ", ".join(str(item["id"]) for item in candidates)
        raise click.UsageError(f"rollouts {rollout_ids} are unfinished: give the ID of one")
    return int(candidates[0]["id"])


def _format_progress(rollout: Item) -> str:
    counts = ", ".join(f"{rollout[state]:,} {state}" for state in _NODE_STATES if rollout[state])
    return f"{counts}; it waits because {rollout['wait_reason']}" if rollout["wait_reason"] else counts


def _print_rollouts(page: Item, as_json: bool) -> None:
    if as_json:
        print_json(page)
        return
    print_table(
        ("id", "state", "task", "passed", "failed", "started", "by", "reason"),
        [
            (
                *(item["id"], item["state"], item["task"], f"{item['passed']}/{item['total']}"),
                *(item["failed"], format_time(item["started_at"]), item["by"], item["reason"]),
            )
            for item in page["items"]
        ],
        empty="No rollouts.",
    )
    print_more(page)


def _print_rollout(client: Client, rollout: Item, as_json: bool) -> None:
    nodes = [
        node
        for state in ("failed", "active", "skipped")
        if rollout[state]
        for node in client.fetch_items(f"rollouts/{rollout['id']}/nodes", state=state)["items"]
    ]
    if as_json:
        print_json(rollout | {"node_details": nodes})
        return
    print_facts(
        [
            ("rollout", rollout["id"]),
            *((key, rollout[key]) for key in ("task", "nodes", "reason", "by", "state")),
            ("because", rollout["state_reason"]),
            ("progress", _format_progress(rollout)),
            ("started", format_time(rollout["started_at"])),
            ("ended", format_time(rollout["ended_at"])),
        ]
    )
    if nodes:
        print_text()
        columns = ("node", "state", "incident", "detail")
        print_table(columns, [[node[column] for column in columns] for node in nodes])


def _print_plan(plan: Item, *, evicts: bool) -> None:
    budget_gpu_hours = plan["budget_gpu_hours"]
    print_facts(
        [
            ("nodes", f"{plan['total']:,}: one first, then up to {plan['max_unavailable']:,} at once"),
            (
                "cost",
                f"{plan['gpu_hours']:,.1f} GPU-hours if each node is out for "
                f"{format_duration(plan['node_seconds'])} (the tasks' timeouts), plus its drain",
            ),
            ("budget", None if budget_gpu_hours is None else f"{budget_gpu_hours:,.1f} GPU-hours are left"),
            ("would wait", plan["wait_reason"]),
            *((name, f"not available now: {reason}") for name, reason in plan["unavailable"].items()),
        ]
    )
    rows = [(plan["idle_nodes"], "idle")] if plan["idle_nodes"] else []
    rows += [(batch["nodes"], batch["jobs"]) for batch in plan["batches"]]
    print_text()
    print_table(("order", "nodes", "jobs"), [(index, *row) for index, row in enumerate(rows, 1)])
    print_text()
    print_table(
        ("job", "kind", "gpus", "nodes", "evictions" if evicts else "drains", "gpu-hours so far"),
        [
            [job[key] for key in ("name", "kind", "gpus", "nodes", "interruptions", "gpu_hours")]
            for job in plan["jobs"]
        ],
        empty="No job is affected.",
    )
