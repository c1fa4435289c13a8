"""The `burnwarden` entry point. Command modules are imported lazily, so that every command starts quickly."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import click
from click.shell_completion import CompletionItem

from burnwarden.cli.output import escape_line
lazy from burnwarden.cli import (
    actions,
    audit,
    budgets,
    check,
    completion,
    controls,
    demo,
    doctor,
    drills,
    incidents,
    jobs,
    login,
    nodes,
    replay,
    rollouts,
    rules,
    runbooks,
    schemas,
    scorecard,
    send_test_alert,
    serve,
    tasks,
)
lazy from burnwarden.domain.yaml_document import DocumentError


class CommandEntry(NamedTuple):
    load: Callable[[], click.Command]  # imports the command's module
    summary: str  # shown by --help and shell completion, which import no command


_COMMANDS_BY_HEADING: dict[str, dict[str, CommandEntry]] = {
    "Run": {
        "serve": CommandEntry(lambda: serve.run_service, "Run the service."),
        "demo": CommandEntry(lambda: demo.run_demo, "Run the service on a simulated fleet."),
        "status": CommandEntry(
            lambda: controls.show_status, "Show the guards, the fleet and what needs attention."
        ),
        "test-alert": CommandEntry(
            lambda: send_test_alert.send_test_alert, "Send an alert, and show what was done about it."
        ),
    },
    "Incidents and nodes": {
        "incidents": CommandEntry(lambda: incidents.list_incidents, "List incidents."),
        "incident": CommandEntry(
            lambda: incidents.incident_group, "Show, acknowledge, approve, reject or close an incident."
        ),
        "actions": CommandEntry(
            lambda: actions.list_actions, "List cordons, pages and tickets; retry one that failed."
        ),
        "nodes": CommandEntry(lambda: nodes.list_nodes, "List nodes."),
        "node": CommandEntry(lambda: nodes.node_group, "Show, cordon, hold or release a node."),
        "rollout": CommandEntry(lambda: rollouts.rollout_group, "Run a task on many nodes, a few at a time."),
        "task": CommandEntry(
            lambda: tasks.task_group, "Run a reboot, test or other task on a node; list the runs."
        ),
        "pause": CommandEntry(lambda: controls.pause_node_actions, "Stop all automatic node actions."),
        "resume": CommandEntry(lambda: controls.resume_node_actions, "Resume automatic node actions."),
        "maintenance": CommandEntry(
            lambda: controls.maintenance_group, "Declare, list and end planned work."
        ),
    },
    "Budgets and freezes": {
        "may-deploy": CommandEntry(
            lambda: budgets.check_deploy_gate, "Check whether a scope may change: exit 0 yes, 1 frozen."
        ),
        "budgets": CommandEntry(lambda: budgets.list_budgets, "List error budgets."),
        "budget": CommandEntry(lambda: budgets.budget_group, "Show an error budget and what spent it."),
        "freeze": CommandEntry(lambda: budgets.freeze_scope, "Freeze changes to a scope."),
        "thaw": CommandEntry(lambda: budgets.thaw_scope, "Lift a freeze."),
        "freezes": CommandEntry(lambda: budgets.list_freezes, "List freezes."),
        "exception": CommandEntry(
            lambda: budgets.grant_or_revoke_exception, "Temporarily allow changes to a frozen scope."
        ),
    },
    "Drills and reports": {
        "drill": CommandEntry(lambda: drills.drill_group, "Prove that a gate still works."),
        "job": CommandEntry(lambda: jobs.job_group, "Record and list training jobs' events."),
        "scorecard": CommandEntry(
            lambda: scorecard.show_scorecard, "Report the fleet's reliability over a period."
        ),
        "outages": CommandEntry(lambda: scorecard.list_outages, "List the times that nodes were out."),
        "vendor-claim": CommandEntry(
            lambda: scorecard.export_vendor_claim, "Export the evidence for a vendor claim."
        ),
        "audit": CommandEntry(lambda: audit.list_audit_entries, "List who changed what, and refusals."),
        "postmortem": CommandEntry(lambda: scorecard.print_postmortem, "Draft an incident's postmortem."),
    },
    "Set up": {
        "login": CommandEntry(lambda: login.log_in, "Sign in with the identity provider."),
        "logout": CommandEntry(lambda: login.log_out, "Delete the stored sign-in."),
        "check": CommandEntry(
            lambda: check.check_files, "Validate the configuration, runbooks, SLOs and drills."
        ),
        "doctor": CommandEntry(lambda: doctor.run_doctor, "Check the set-up against the live servers."),
        "explain": CommandEntry(
            lambda: runbooks.explain_alert, "Show which runbook matches an alert, and what it would do."
        ),
        "runbooks": CommandEntry(lambda: runbooks.show_runbooks, "List and show runbooks."),
        "rules": CommandEntry(lambda: rules.print_rules, "Print the Prometheus rules for SLO files."),
        "replay": CommandEntry(
            lambda: replay.replay_alerts, "Show what would have been done about recorded alerts."
        ),
        "schema": CommandEntry(
            lambda: schemas.print_schema, "Print a file format's JSON Schema, for editors."
        ),
        "openapi": CommandEntry(lambda: schemas.print_openapi, "Print the REST API's description."),
        "completion": CommandEntry(
            lambda: completion.print_completion_script, "Print a shell's completion script."
        ),
    },
}
COMMANDS = {name: entry for section in _COMMANDS_BY_HEADING.values() for name, entry in section.items()}


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return COMMANDS[cmd_name].load() if cmd_name in COMMANDS else None

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in COMMANDS and not args[0].startswith("-") and not ctx.resilient_parsing:
            raise click.NoSuchCommand(args[0], possibilities=list(COMMANDS), ctx=ctx)
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for heading, section in _COMMANDS_BY_HEADING.items():
            with formatter.section(heading):
                formatter.write_dl([(name.ljust(11), entry.summary) for name, entry in section.items()])

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list[CompletionItem]:
        names = [name for name in COMMANDS if name.startswith(incomplete)]
        options = click.Command.shell_complete(self, ctx, incomplete)
        return [CompletionItem(name, help=COMMANDS[name].summary) for name in names] + options

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except ValueError as error:
            if isinstance(error, DocumentError):
                raise click.ClickException(escape_line(str(error))) from None
            raise


@click.group(
    cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100}
)
@click.option("--config", "-c", type=Path, metavar="FILE", help="The configuration file, for any command.")
@click.version_option(package_name="burnwarden", message="burnwarden %(version)s")
def main(config: Path | None) -> None:
    """Runbook automation, error budgets and drills for GPU training clusters.

    Commands find a running service by BURNWARDEN_URL and BURNWARDEN_TOKEN, by --config, or else on this
    machine.
    """
