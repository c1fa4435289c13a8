"""The `replay` command, which simulates the response to recorded alerts and changes nothing."""

import json
import math
import os
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import click
from msgspec import to_builtins
from msgspec.structs import replace

from burnwarden.cli.discovery import create_client
from burnwarden.cli.options import config_option, json_option, parse_labels, since_option, until_option
from burnwarden.cli.output import print_json, print_text
from burnwarden.cli.scorecard import print_report_tables
from burnwarden.config.load import load_settings
from burnwarden.config.runbooks import load_runbooks
from burnwarden.config.settings import Settings
from burnwarden.domain.alerts import MAX_BODY_BYTES
from burnwarden.domain.errors import InvalidError
from burnwarden.domain.nodes.fleet import Node
from burnwarden.domain.units import Duration, Share, format_duration
from burnwarden.simulation.replay import drain_modes, outcome, recording, report
from burnwarden.simulation.replay.playback import OperatorDelays, Setup
lazy from burnwarden.workflows.queries import export_formats

_GUARD_PARSERS = {"max_out": Share, "max_new": Share, "window": Duration.parse}
_FILE_TYPE = click.Path(dir_okay=False, readable=False, path_type=Path)


def _parse_delay(_: click.Context, __: click.Parameter, text: str) -> float:
    try:
        return math.inf if text == "never" else Duration.parse(text)
    except ValueError as error:
        raise click.BadParameter(f"{error}; or `never`") from None


def _parse_positive_duration(_: click.Context, __: click.Parameter, text: str) -> float:
    try:
        if (seconds := Duration.parse(text)) > 0:
            return seconds
    except ValueError as error:
        raise click.BadParameter(str(error)) from None
    raise click.BadParameter("the duration must be more than 0s")


def _parse_guard_overrides(
    ctx: click.Context, parameter: click.Parameter, pairs: tuple[str, ...]
) -> dict[str, Any]:
    overrides = parse_labels(ctx, parameter, pairs)
    if unknown := overrides.keys() - _GUARD_PARSERS:
        raise click.BadParameter(
            f"{min(unknown)!r} is not one of {', '.join(_GUARD_PARSERS)}; --against takes any change"
        )
    try:
        return {name: _GUARD_PARSERS[name](value) for name, value in overrides.items()}
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


@click.command("replay")
@click.argument("file", type=click.File("rb"), required=False)
@click.option("--nodes", type=click.IntRange(1, 1_000_000), help="The fleet's size. FILE needs it.")
@since_option
@until_option
@click.option("--against", type=_FILE_TYPE, metavar="FILE", help="Compare with this proposed configuration.")
@click.option(
    "--runbooks",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="Compare with this proposed directory of runbooks.",
)
@click.option(
    "--guard",
    multiple=True,
    callback=_parse_guard_overrides,
    metavar="KEY=VALUE",
    help="Compare with, say, max_out=5%.",
)
@click.option(
    "--approve-after",
    default=format_duration(OperatorDelays().approve_after),
    callback=_parse_delay,
    show_default=True,
    help="How long operators take to approve, or `never`.",
)
@click.option(
    "--repair-after",
    default=format_duration(OperatorDelays().repair_after),
    callback=_parse_delay,
    show_default=True,
    help="How long a lemon's repair takes, or `never`.",
)
@click.option(
    "--drain-modes", is_flag=True, help="Compare evicting, waiting, and evicting after a checkpoint."
)
@click.option(
    "--job-gpus", type=click.IntRange(1, 10_000_000), default=64, show_default=True, help="For --drain-modes."
)
@click.option(
    "--job-duration",
    default="2d",
    callback=_parse_positive_duration,
    show_default=True,
    help="For --drain-modes.",
)
@click.option(
    "--checkpoint-interval",
    default="1h",
    callback=_parse_positive_duration,
    show_default=True,
    help="For --drain-modes.",
)
@click.option("--steps", is_flag=True, help="Also list every cordon, blocked cordon, page and ticket.")
@click.option(
    "--save", type=click.File("w", encoding="utf-8"), help="Write the alerts to this file, to replay later."
)
@click.option("--format", "output_format", type=click.Choice(["table", "json", "markdown"]), default="table")
@json_option
@config_option
@click.option("--url", envvar="BURNWARDEN_URL", help="The service's address.  [env: BURNWARDEN_URL]")
def replay_alerts(file: BinaryIO | None, config: Path | None, **options: Any) -> None:
    """Run alerts through the real decisions on a virtual clock, and report what would have been done.

    FILE contains one webhook body per line; - is standard input. Without it, the service's history is
    replayed: by default, the last 28 days.
    """
    settings = load_settings(config, os.environ)
    current, proposed = _build_setup(settings), _build_proposed_setup(settings, options)
    since, until = _parse_timestamp(options["since"]), _parse_timestamp(options["until"])
    operator_delays = OperatorDelays(
        approve_after=options["approve_after"], repair_after=options["repair_after"]
    )
    members: list[dict[str, Any]] = []
    if file:
        # The read size limit rejects an overlong line without loading all of it.
        lines = iter(partial(file.readline, MAX_BODY_BYTES + 1), b"")
        intervals = recording.read_recording(lines, "standard input" if file.name == "<stdin>" else file.name)
    else:
        history = _fetch_history(config, options)
        intervals = recording.read_recording(
            (json.dumps(body).encode() for body in history["webhooks"]), "the history"
        )
        since, until, members = (
            _parse_timestamp(history["since"]),
            _parse_timestamp(history["until"]),
            history["nodes"],
        )
    if not (options["nodes"] or members):
        raise click.UsageError("give the fleet's size with --nodes: the guard limits are fractions of it")
    intervals = outcome.clip_to_period(intervals, since, until)
    if options["save"]:
        options["save"].writelines(
            f"{json.dumps(recording.build_webhook(interval))}\n" for interval in intervals
        )

    def run_setup(setup: Setup) -> outcome.Outcome:
        node_count = options["nodes"]
        nodes = (
            outcome.build_fleet(intervals, setup, node_count)
            if node_count
            else [_build_node(member, setup) for member in members]
        )
        return outcome.run_replay(intervals, nodes, setup, operator_delays, until)

    try:
        outcomes = run_setup(current), run_setup(proposed) if proposed else None
    except InvalidError as error:
        raise click.ClickException(str(error)) from None
    fleet_assumption = (
        "All nodes are alike, in no pool or rack." if options["nodes"] else "The fleet's size never changes."
    )
    assumptions = [*outcome.ASSUMPTIONS, *operator_delays.list_assumptions(), fleet_assumption]
    totals_by_mode = {}
    if options["drain_modes"]:
        job = drain_modes.JobProfile(
            gpus=options["job_gpus"],
            duration=options["job_duration"],
            checkpoint_interval=options["checkpoint_interval"],
            checkpoint_time=settings.scorecard.checkpoint_time,
        )
        totals_by_mode = drain_modes.compare_modes(outcomes[0].drains, job, operator_delays.approve_after)
        assumptions += job.list_assumptions()
    _print_report(*outcomes, totals_by_mode, assumptions, options)


def _build_setup(settings: Settings) -> Setup:
    runbook_set = load_runbooks(settings)
    return Setup(
        policy=settings,
        runbooks=runbook_set,
        routes=[destination.route for destination in settings.destinations],
    )


def _build_proposed_setup(settings: Settings, options: Mapping[str, Any]) -> Setup | None:
    if not (options["against"] or options["runbooks"] or options["guard"]):
        return None
    if options["against"]:
        settings = load_settings(options["against"], os.environ)
    runbooks = replace(settings.runbooks, dir=options["runbooks"] or settings.runbooks.dir)
    return _build_setup(
        replace(settings, runbooks=runbooks, guards=replace(settings.guards, **options["guard"]))
    )


def _fetch_history(config: Path | None, options: Mapping[str, Any]) -> dict[str, Any]:
    client = create_client(config, options["url"], os.environ)
    history: dict[str, Any] = client.get("history", since=options["since"], until=options["until"])
    cursor = history["next"]
    while cursor:
        page = client.get("history", since=history["since"], until=history["until"], cursor=cursor)
        history["webhooks"] += page["webhooks"]
        cursor = page["next"]
    return history


def _build_node(member: Mapping[str, Any], setup: Setup) -> Node:
    node_policy = setup.policy.nodes
    labels = {node_policy.pool_label: member["pool"], node_policy.domain_label: member["domain"]}
    return Node(member["name"], uid=member["name"], gpus=member["gpus"], labels=labels)


def _parse_timestamp(text: str | None) -> float | None:
    if text is None:
        return None
    time = datetime.fromisoformat(text)
    return (time if time.tzinfo else time.replace(tzinfo=UTC)).timestamp()


def _print_report(
    current: outcome.Outcome,
    proposed: outcome.Outcome | None,
    totals_by_mode: dict[drain_modes.DrainMode, drain_modes.ModeTotals],
    assumptions: Sequence[str],
    options: Mapping[str, Any],
) -> None:
    if options["as_json"] or options["output_format"] == "json":
        data = report.build_json_report(current, proposed, assumptions, steps=options["steps"])
        print_json(data | {"drain_modes": to_builtins(totals_by_mode)} if totals_by_mode else data)
        return
    tables = report.build_tables(current, proposed, assumptions, steps=options["steps"])
    if totals_by_mode:
        tables.insert(-1, drain_modes.build_table(totals_by_mode))  # before the assumptions
    if options["output_format"] == "markdown":
        print_text(export_formats.render_report(report.format_title(current), tables).removesuffix("\n"))
    else:
        print_report_tables(report.format_title(current), tables)
