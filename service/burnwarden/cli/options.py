"""Options, decorators and parsers that several commands share."""

import os
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import wraps
from pathlib import Path
from typing import Any

import click

lazy from burnwarden.cli.discovery import create_anonymous_client, create_client
lazy from burnwarden.config.load import load_settings
lazy from burnwarden.domain.units import Duration

Command = Callable[..., Any]


class ShowByDefault(click.Group):
    """`GROUP NAME` is short for `GROUP show NAME`. With two arguments, the first is a subcommand."""

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] == "list" and not ctx.resilient_parsing:
            ctx.fail(f"`burnwarden {self.name}s` lists them.")
        is_subcommand = args[0] in self.commands or (len(args) > 1 and not args[1].startswith("-"))
        return super().resolve_command(ctx, args if is_subcommand else ["show", *args])


def _inherit_config(ctx: click.Context, _: click.Parameter, config: Path | None) -> Path | None:
    parent_context = ctx.parent
    while config is None and parent_context is not None:
        config, parent_context = parent_context.params.get("config"), parent_context.parent
    from_environment = os.environ.get("BURNWARDEN_CONFIG")
    return config or (Path(from_environment) if from_environment else None)


config_option = click.option(
    "--config",
    "-c",
    type=click.Path(dir_okay=False, readable=False, path_type=Path),
    callback=_inherit_config,
    help="The configuration file.  [env: BURNWARDEN_CONFIG]",
)
_url_option = click.option(
    "--url", envvar="BURNWARDEN_URL", help="The service's address.  [env: BURNWARDEN_URL]"
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, for scripts.")
limit_option = click.option(
    "--limit", type=click.IntRange(0), default=50, show_default=True, help="The maximum row count; 0 for all."
)
version_option = click.option(
    "--version",
    default="",
    metavar="VERSION",
    help="Fail if the approval request or state has changed since this version.",
)
optional_reason_option = click.option("--reason", default="", metavar="TEXT", help="The reason to record.")
reason_option = click.option("--reason", required=True, metavar="TEXT", help="The reason to record.")


def warn_about_unused_config(config: Path | None) -> None:
    """Warn that ./burnwarden.yaml is ignored. It is never loaded implicitly, since it can enable cordons."""
    if config is None and os.access("burnwarden.yaml", os.R_OK):
        click.echo("Note: ./burnwarden.yaml is not read. To use it, add --config burnwarden.yaml.", err=True)


def with_client(command: Command, *, is_anonymous: bool = False) -> Command:
    """Add --config and --url to `command`, and pass it `client`."""

    @config_option
    @_url_option
    @wraps(command)
    def run_with_client(*args: Any, config: Path | None, url: str | None, **options: Any) -> Any:
        create = create_anonymous_client if is_anonymous else create_client
        return command(*args, client=create(config, url, os.environ), **options)

    return run_with_client


def with_anonymous_client(command: Command) -> Command:
    """Like `with_client`, but `client` sends no token."""
    return with_client(command, is_anonymous=True)


def with_settings(command: Command) -> Command:
    """Add --config to a `command` that needs no running service, and pass it `settings`."""

    @config_option
    @wraps(command)
    def run_with_settings(*args: Any, config: Path | None, **options: Any) -> Any:
        warn_about_unused_config(config)
        return command(*args, settings=load_settings(config, os.environ), **options)

    return run_with_settings


def parse_labels(_: click.Context, __: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    """Parse LABEL=VALUE arguments, as a Click callback."""
    labels = {}
    for pair in pairs:
        name, equals, value = pair.partition("=")
        if not name or not equals:
            raise click.BadParameter(f"{pair!r} is not LABEL=VALUE")
        labels[name] = value[1:-1] if len(value) > 1 and value[0] == value[-1] == '"' else value
    return labels


label_option = click.option(
    "--label",
    "labels",
    metavar="KEY=VALUE",
    multiple=True,
    callback=parse_labels,
    help="The GPU nodes that have all of these labels.",
)


def parse_time(_: click.Context, __: click.Parameter, text: str | None) -> str | None:
    """Parse a date, a time (UTC by default), `now` or an age to ISO 8601, as a Click callback."""
    if text is None:
        return None
    with suppress(ValueError):
        return datetime.fromisoformat(text).isoformat()
    with suppress(ValueError, OverflowError):
        return (
            datetime.now(UTC) - timedelta(seconds=0 if text == "now" else Duration.parse(text))
        ).isoformat()
    raise click.BadParameter(f"{text!r} is neither a time like 2030-05-17T14:00Z nor an age like 3d")


since_option = click.option(
    "--since", callback=parse_time, metavar="TIME", help="A time, or an age such as 7d."
)
until_option = click.option("--until", callback=parse_time, metavar="TIME", help="By default, now.")
