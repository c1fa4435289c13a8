"""Commands that print the JSON Schemas of the file formats and the OpenAPI description."""

from pathlib import Path

import click

from burnwarden.cli.output import print_json
lazy from burnwarden.api.routes import render_openapi_yaml
lazy from burnwarden.config.schema import build_json_schema
lazy from burnwarden.config.settings import Settings
lazy from burnwarden.domain.drills.definition import Drill
lazy from burnwarden.domain.runbooks.model import Runbook


@click.command("schema")
@click.argument("kind", type=click.Choice(["config", "runbook", "drill"]))
def print_schema(kind: str) -> None:
    """Print a file format's JSON Schema, for editors. A runbook's describes its front matter.

    \b
    burnwarden schema config > burnwarden.schema.json
    # yaml-language-server: $schema=burnwarden.schema.json    (the file's first line)
    """
    formats: dict[str, type] = {"config": Settings, "runbook": Runbook, "drill": Drill}
    print_json(build_json_schema(formats[kind], derived=("name", "title", "source")))


@click.command("openapi")
@click.option(
    "--check",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Print nothing, and exit 1 if this file differs.",
)
def print_openapi(check: Path | None) -> None:
    """Print the REST API's description, as OpenAPI 3.1 in YAML."""
    if check is None:
        click.echo(render_openapi_yaml(), nl=False)
    elif check.read_text(encoding="utf-8") != render_openapi_yaml():
        raise click.ClickException(f"{check} is out of date; run `burnwarden openapi > {check}`")
