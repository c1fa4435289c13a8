"""The `rules` command."""

from pathlib import Path

import click

from burnwarden.cli.options import parse_labels, with_settings
from burnwarden.cli.output import print_json, print_text
from burnwarden.config.settings import Settings
from burnwarden.config.slos import load_slos, read_slo_files
from burnwarden.slo.generate import PARTS, build_rule_groups
from burnwarden.slo.rules import as_yaml, build_operator_resources, build_rule_file


@click.command("rules")
@click.argument("files", nargs=-1, type=click.Path(readable=False, path_type=Path), metavar="[FILE]...")
@click.option(
    "--only",
    multiple=True,
    type=click.Choice(PARTS),
    help="Node gates and training alerts, the SLOs' rules, or Burnwarden's own. May be repeated.",
)
@click.option(
    "--format",
    "output_format",
    type=click.Choice(["prometheus", "operator"]),
    default="prometheus",
    show_default=True,
    help="A rule file, or a PrometheusRule for the Prometheus Operator.",
)
@click.option("--name", default="burnwarden", show_default=True, help="The PrometheusRule's name.")
@click.option("--namespace", default="", help="The PrometheusRule's namespace.")
@click.option(
    "--label",
    "labels",
    multiple=True,
    callback=parse_labels,
    metavar="LABEL=VALUE",
    help="A label on the PrometheusRule, for the Operator's ruleSelector.",
)
@click.option("--json", "as_json", is_flag=True, help="Print JSON, which Prometheus and kubectl also read.")
@with_settings
def print_rules(
    settings: Settings,
    files: tuple[Path, ...],
    only: tuple[str, ...],
    output_format: str,
    name: str,
    namespace: str,
    labels: dict[str, str],
    as_json: bool,
) -> None:
    """Print Prometheus rules: node gates, SLIs, burn alerts and alerts for missing data.

    Each FILE is an OpenSLO, Sloth or Pyrra file, or a directory of them. With none, the bundled and
    configured SLOs are used.
    """
    if output_format != "operator" and (namespace or labels):
        raise click.UsageError("--namespace and --label need --format operator")
    catalog = read_slo_files(files, settings.slos.sloth_period) if files else load_slos(settings.slos)
    if files and not (catalog.slos or catalog.trends):
        raise click.ClickException("there is no SLO in these files")
    for note in catalog.notes:
        print_text(note, err=True)
    timing = settings.slos.rules
    content = build_rule_file(
        build_rule_groups(catalog, timing, settings.cluster.label, only or PARTS), timing
    )
    if output_format == "operator":
        resources = build_operator_resources(content, name, namespace, labels)
        content = (
            resources[0] if len(resources) == 1 else {"apiVersion": "v1", "kind": "List", "items": resources}
        )
    if as_json:
        print_json(content)
    else:
        # Bytes are written so that the output is UTF-8 in any locale.
        click.echo(f"# Written by `burnwarden rules`. Do not edit.\n{as_yaml(content)}".encode(), nl=False)
