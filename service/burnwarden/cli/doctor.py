"""The `doctor` command."""

import asyncio
from collections import Counter

import click
from msgspec import to_builtins

from burnwarden.cli.options import json_option, with_settings
from burnwarden.cli.output import escape_line, print_json, print_text
from burnwarden.config.settings import Settings
from burnwarden.logs import configure_logs
from burnwarden.workflows.doctor.checks import AreaFinding, run_checks

_COLOURS = {"ok": "green", "note": "cyan", "warning": "yellow", "failed": "red"}


@click.command("doctor")
@click.option("--history/--no-history", default=True, help="Test each SLO's target against its history.")
@click.option("--strict", is_flag=True, help="Exit 1 for a warning too.")
@json_option
@with_settings
def run_doctor(settings: Settings, history: bool, strict: bool, as_json: bool) -> None:
    """Check the cluster, Prometheus and Alertmanager for missing setup, and suggest fixes.

    It changes nothing. Exit 0 if no check failed, and 1 if one did.
    """
    configure_logs("error")
    area_findings = asyncio.run(_run_and_print_checks(settings, history, quiet=as_json))
    counts = Counter(finding.state for _, finding in area_findings)
    passed = not (counts["failed"] or (strict and counts["warning"]))
    if as_json:
        findings = [{"area": area, **to_builtins(finding)} for area, finding in area_findings]
        print_json({"passed": passed, "findings": findings})
    else:
        print_text(f"\n{counts['failed']} failed, {counts['warning']} with warnings, {counts['ok']} ok.")
    raise SystemExit(0 if passed else 1)


async def _run_and_print_checks(settings: Settings, history: bool, *, quiet: bool) -> list[AreaFinding]:
    """Print each finding as it arrives, because the history checks are slow on a large fleet."""
    area_findings: list[AreaFinding] = []
    async for area, finding in run_checks(settings, history=history):
        if not quiet:
            if not area_findings or area_findings[-1][0] != area:
                print_text("\n" * bool(area_findings) + area, bold=True)
            state = click.style(finding.state.ljust(7), fg=_COLOURS[finding.state])
            click.echo(f"  {state}  {escape_line(finding.check)}: {escape_line(finding.detail)}")
            if finding.suggested_fix:
                print_text(f"{'':11}{finding.suggested_fix}", dim=True)
        area_findings.append((area, finding))
    return area_findings
