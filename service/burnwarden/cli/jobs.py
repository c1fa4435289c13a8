"""The `job` commands, which report and list job runs."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

import click

from burnwarden.cli.client import Client
from burnwarden.cli.options import (
    Command,
    json_option,
    limit_option,
    parse_time,
    reason_option,
    since_option,
    until_option,
    with_client,
)
from burnwarden.cli.output import (
    format_time,
    print_facts,
    print_json,
    print_page,
    print_text,
)
lazy from burnwarden.domain.units import Duration

_CAUSES = ("infra", "user", "preempted", "cancelled")
_PHASE_DESCRIPTIONS = {
    "queue": "Waiting to start.",
    "restart": "Starting up and loading a checkpoint.",
    "checkpoint": "Stopped to write checkpoints.",
    "lost": "Work that no checkpoint kept.",
    "productive": "Work that was kept.",
}


def _parse_job_time(ctx: click.Context, parameter: click.Parameter, text: str | None) -> str | None:
    """Parse a time like `parse_time`, and also accept Unix seconds, which Slurm's hooks pass."""
    if text and text.replace(".", "", 1).isdecimal() and 9 <= len(text.partition(".")[0]) <= 10:
        return datetime.fromtimestamp(float(text), UTC).isoformat()
    return parse_time(ctx, parameter, text or None)


def _parse_duration_seconds(_: click.Context, __: click.Parameter, text: str | None) -> float | None:
    try:
        return None if text is None else float(Duration.parse(text))
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


def _parse_fraction(_: click.Context, __: click.Parameter, text: str | None) -> float | None:
    if text is None:
        return None
    try:
        if 0 <= (value := float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)) <= 1:
            return value
    except ValueError:
        pass
    raise click.BadParameter(f"{text!r} is neither a fraction like 0.42 nor a percentage like 42%")


def _add_phase_options(command: Command) -> Command:
    for name, description in reversed(_PHASE_DESCRIPTIONS.items()):
        option = click.option(
            f"--{name}",
            f"{name}_seconds",
            callback=_parse_duration_seconds,
            metavar="DURATION",
            help=description,
        )
        command = option(command)
    return command


@click.group("job")
def job_group() -> None:
    """Report job runs and checkpoints, show the attributed cause of a failure, and correct it."""


@job_group.command("report")
@click.argument("job", metavar="ID")
@click.option("--state", required=True, help="succeeded, failed, preempted, cancelled, or a Slurm job state.")
@click.option(
    "--started", "started_at", required=True, callback=_parse_job_time, metavar="TIME", help="Or an age: 3h."
)
@click.option("--ended", "ended_at", callback=_parse_job_time, metavar="TIME", help="By default, now.")
@click.option(
    "--submitted", "submitted_at", callback=_parse_job_time, metavar="TIME", help="Gives the queue time."
)
@click.option("--nodes", multiple=True, metavar="LIST", help="Such as a,b or gpu[01-08].")
@click.option("--failed-nodes", multiple=True, metavar="LIST", help="The nodes that failed, if known.")
@click.option("--gpus", type=click.IntRange(0), help="By default, all those of its nodes.")
@click.option("--pool", help="By default, that of its nodes.")
@click.option("--requeued", is_flag=True, help="It will run again, so the job has not ended.")
@click.option("--reason", metavar="TEXT", help="The reason from the job or the scheduler.")
@_add_phase_options
@click.option("--mfu", callback=_parse_fraction, metavar="FRACTION", help="During the productive time.")
@json_option
@with_client
def report_run(client: Client, as_json: bool, **fields: Any) -> None:
    """Record the end of one run of a job. A retry has the same ID, and a report can safely be repeated.

    A TIME is RFC 3339 (UTC if it has no zone), Unix seconds, or an age.
    """
    body = {name: value for name, value in fields.items() if value is not None}
    run = client.post(
        "jobs", body | {name: list(filter(None, body[name])) for name in ("nodes", "failed_nodes")}
    )
    if as_json:
        print_json(run)
    else:
        provisional_suffix = "" if run["settled"] or run["cause"] != "user" else " so far"
        print_text(f"Run {run['id']} of {run['job']}: {run['cause']}{provisional_suffix}. {run['evidence']}.")


@job_group.command("checkpoint")
@click.argument("job", metavar="ID")
@click.option(
    "--completed", "completed_at", callback=_parse_job_time, metavar="TIME", help="By default, now."
)
@json_option
@with_client
def report_checkpoint(client: Client, job: str, completed_at: str | None, as_json: bool) -> None:
    """Confirm that a job has completed a checkpoint, so that a drain that waits for it can evict it.

    ID is namespace/name on Kubernetes, and the job ID on Slurm. It is safe to report every checkpoint.
    """
    checkpoint = client.post("jobs/checkpoints", {"job": job, "completed_at": completed_at})
    if as_json:
        print_json(checkpoint)
    elif node_names := checkpoint["waiting_nodes"]:
        print_text(f"Recorded the checkpoint of {job}. Nodes that wait for it: {', '.join(node_names)}.")
    else:
        print_text(f"Recorded the checkpoint of {job}. No drain has requested one.")


@job_group.command("list")
@click.option("--job", metavar="ID", help="Only runs of this job.")
@click.option("--cause", type=click.Choice(("succeeded", *_CAUSES)))
@click.option("--node", help="Only those that ran on this node.")
@click.option("--pool")
@click.option("--incident", type=click.IntRange(1), help="Only those that this incident stopped.")
@since_option
@until_option
@limit_option
@json_option
@with_client
def list_runs(client: Client, limit: int, as_json: bool, **filters: Any) -> None:
    """List the runs that have ended, the newest first."""
    page = client.fetch_items("jobs", limit, **filters)
    print_page(
        page,
        ("run", "job", "ended", "gpus", "cause", "retried", "evidence"),
        [
            (
                run["id"],
                run["job"],
                format_time(run["ended_at"]),
                run["gpus"],
                run["cause"],
                not run["final"],
                run["evidence"],
            )
            for run in page["items"]
        ],
        empty="No runs.",
        as_json=as_json,
    )


@job_group.command("show")
@click.argument("run", type=click.IntRange(1))
@json_option
@with_client
def show_run(client: Client, run: int, as_json: bool) -> None:
    """Show a run, with the evidence for its cause and where its time went."""
    _print_run(client.get(f"jobs/{run}"), as_json)


@job_group.command("correct")
@click.argument("run", type=click.IntRange(1))
@click.argument("cause", type=click.Choice(_CAUSES))
@click.option("--node", default="", help="For infra: the node that was at fault.")
@reason_option
@json_option
@with_client
def correct_cause(client: Client, run: int, as_json: bool, **correction: str) -> None:
    """Correct a run's cause, which also updates the job-success budget and the scorecard."""
    _print_run(client.post(f"jobs/{run}/cause", correction), as_json)


def _print_run(run: Mapping[str, Any], as_json: bool) -> None:
    if as_json:
        print_json(run)
        return
    print_facts(
        [
            ("Run", run["id"]),
            ("Job", f"{run['kind']} {run['job']}".strip()),
            ("Outcome", run["outcome"] + ("" if run["final"] else ", and retried")),
            ("Cause", run["cause"] + ("" if run["settled"] else " (provisional: an alert may still arrive)")),
            ("Evidence", run["evidence"]),
            ("At fault", run["blamed_nodes"]),
            ("Incident", run["incident"]),
            ("Ran", f"{format_time(run['started_at'])} to {format_time(run['ended_at'])}"),
            ("GPUs", run["gpus"]),
            ("Pool", run["pool"]),
            (
                "Nodes",
                run["nodes"][:20] + ([f"and {len(run['nodes']) - 20} more"] if run["nodes"][20:] else []),
            ),
            ("GPU-hours", [f"{hours:,.1f} {kind}" for kind, hours in run["gpu_hours"].items() if hours]),
            ("MFU", None if run["mfu"] is None else f"{run['mfu']:.1%}"),
        ]
    )
