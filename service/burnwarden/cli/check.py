"""The `check` command, which validates the user's files without a service or a network."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path

import click
from msgspec import Struct, field, to_builtins

from burnwarden.cli.options import config_option, json_option, warn_about_unused_config
from burnwarden.cli.output import escape_line, print_json, print_text
from burnwarden.config.access import MIN_TOKEN_LENGTH
from burnwarden.config.drills import load_drills
from burnwarden.config.load import load_settings
from burnwarden.config.runbooks import load_runbooks
from burnwarden.config.settings import Settings
from burnwarden.config.slos import load_slos
from burnwarden.domain.yaml_document import DocumentError
from burnwarden.simulation.runbook_tests import run_runbook_tests


class _Findings(Struct):
    passed: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)

    def try_load[T](self, load: Callable[[], T]) -> T | None:
        try:
            return load()
        except DocumentError as error:
            self.errors.append(str(error))
            return None


@click.command("check")
@config_option
@json_option
def check_files(config: Path | None, as_json: bool) -> None:
    """Validate the configuration, runbooks, SLOs and drills, and run the runbooks' own tests.

    Exits with 1 if there is an error. It connects to no server; `doctor` does that.
    """
    warn_about_unused_config(config)
    findings = _Findings()
    if settings := findings.try_load(lambda: load_settings(config, os.environ)):
        findings.passed.append(f"configuration: {config or 'the defaults'}")
        findings.warnings += _list_warnings(settings)
        _check_policy_files(settings, findings)
    if as_json:
        print_json({"ok": not findings.errors, **to_builtins(findings)})
    else:
        for line in findings.passed:
            print_text(f"ok       {escape_line(line)}", fg="green")
        for line in findings.warnings:
            print_text(f"warning  {escape_line(line)}", fg="yellow")
        for line in findings.errors:
            print_text(f"error    {escape_line(line)}", fg="red", err=True)
    if findings.errors:
        raise SystemExit(1)


def _check_policy_files(settings: Settings, findings: _Findings) -> None:
    """Check each kind of file separately, so that an error in one does not hide errors in the others."""
    destinations = [destination.name for destination in settings.destinations]
    if runbook_set := findings.try_load(lambda: load_runbooks(settings)):
        outcomes = run_runbook_tests(runbook_set, settings)
        failed = [outcome for outcome in outcomes if outcome.problem]
        findings.errors += [f"{o.source}: runbook {o.runbook}, test {o.case!r}: {o.problem}" for o in failed]
        if not failed:
            findings.passed.append(f"runbooks: {len(runbook_set.runbooks)}, whose {len(outcomes)} tests pass")
    if catalog := findings.try_load(lambda: load_slos(settings.slos)):
        findings.passed.append(f"SLOs: {len(catalog.slos)}")
        findings.warnings += catalog.notes
        drills = findings.try_load(lambda: load_drills(settings.drills, catalog, destinations))
        if drills is not None:
            findings.passed.append(f"drills: {len(drills)}")


def _list_warnings(settings: Settings) -> Iterator[str]:
    """Yield a warning for each setting that is valid but probably unintended."""
    roles = {token.role for token in settings.tokens}
    if roles and "admin" not in roles and not (settings.oidc and settings.oidc.roles.admin):
        yield "no token has the admin role, so nobody can pause, approve or release"
    if roles and not roles & {"webhook", "admin"}:
        yield "no token has the webhook role, so Alertmanager cannot deliver"
    if settings.oidc and not settings.external_url:
        yield f"external_url is not set, so single sign-on redirects browsers to {settings.public_url}"
    for token in settings.tokens:
        if len(token.token.get_value()) < MIN_TOKEN_LENGTH:
            yield f"the token {token.name!r} is easy to guess; generate one with `openssl rand -hex 32`"
    is_active = (settings.kubernetes or settings.slurm) and not settings.dry_run
    if is_active and not any("page" in destination.route.handles for destination in settings.destinations):
        yield "nodes will be cordoned, but no destination takes pages"
