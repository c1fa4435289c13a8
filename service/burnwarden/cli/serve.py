"""The `serve` command, which runs the service and prints the next steps for a new user."""

import gc
import json
import os
import shlex
import signal
import socket
import sys
from collections.abc import Callable
from contextlib import AsyncExitStack
from functools import partial
from pathlib import Path
from shutil import which
from typing import cast
lazy import asyncio

import click
lazy import uvicorn
lazy import uvloop
lazy from litestar import Litestar

from burnwarden.cli.options import config_option, warn_about_unused_config
from burnwarden.cli.output import escape_line, print_text
lazy from burnwarden.api.connections import ConnectionLimits, LimitedHttpProtocol, get_connection_limit
lazy from burnwarden.app import create_app
lazy from burnwarden.auth.sessions import build_sign_in_link
lazy from burnwarden.config.access import WEBHOOK_TOKEN_FILE, ensure_admin_token, split_listen
lazy from burnwarden.config.load import load_settings
lazy from burnwarden.config.reload import SettingsSource, watch_tls_files
lazy from burnwarden.config.settings import Settings
lazy from burnwarden.config.watched_files import WatchedFiles
lazy from burnwarden.domain.errors import InvalidError, RejectedError, UnavailableError
lazy from burnwarden.logs import configure_logs

_SHUTDOWN_TIMEOUT_SECONDS = 10
# Longer than Alertmanager keeps an idle connection, so that it never sends on one that is being closed.
_KEEP_ALIVE_SECONDS = 330
_SEND_TIMEOUT_MILLISECONDS = 30_000


@click.command("serve")
@config_option
def run_service(config: Path | None) -> None:
    """Run the service.

    With no configuration it listens on 127.0.0.1:9810, stores its data in SQLite, and changes no cluster.
    SIGHUP reloads the configuration.
    """
    signal.signal(signal.SIGHUP, lambda *_: None)  # its default action would end the process during startup
    gc.set_threshold(20_000, 20, 20)  # fewer collections speed up the imports below, and intake
    warn_about_unused_config(config)
    source = SettingsSource(config, os.environ, WatchedFiles())
    with source.startup_files.record_reads():
        settings = load_settings(config, os.environ)
        watch_tls_files(settings)
    configure_logs(settings.log_level)
    try:
        with source.startup_files.record_reads():
            app = create_app(settings, source)
    except (OSError, ValueError) as error:
        raise click.ClickException(escape_line(error)) from None
    # The objects loaded so far are never freed, and scanning them would stall intake during a storm.
    gc.freeze()

    def on_ready() -> None:
        start_reload = partial(
            app.state["supervisor"].spawn_task, "reload", app.state["reloader"].reload_on_signal
        )
        asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, start_reload)
        print_text(format_welcome(settings, config))

    run_server(app, settings, ready=on_ready)


def run_server(app: Litestar, settings: Settings, ready: Callable[[], None] = lambda: None) -> None:
    """Serve until SIGTERM or SIGINT, then finish the requests in flight and stop the workers."""
    with _create_listener(settings.listen) as listener:
        uvloop.run(_serve_until_signal(app, listener, ready))


async def _serve_until_signal(app: Litestar, listener: socket.socket, ready: Callable[[], None]) -> None:
    class Server(uvicorn.Server):
        async def startup(self, sockets: list[socket.socket] | None = None) -> None:
            await super().startup(sockets)
            ready()

    protocol_factory = partial(LimitedHttpProtocol, limits=ConnectionLimits(get_connection_limit()))
    config = uvicorn.Config(
        app,
        http=cast("type[LimitedHttpProtocol]", protocol_factory),
        ws="none",
        lifespan="off",  # entered below, so that a failure to start is one line and not a traceback
        log_config=None,
        access_log=False,
        server_header=False,
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=_SHUTDOWN_TIMEOUT_SECONDS,
    )
    async with AsyncExitStack() as stack:
        try:
            await stack.enter_async_context(app.lifespan())
        except* (OSError, InvalidError, RejectedError, UnavailableError) as errors:
            raise click.ClickException(escape_line(errors.exceptions[0])) from None
        # uvicorn re-raises the signal when it returns, which would end the process before the workers stop.
        for signal_number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(signal_number, lambda *_: None)
        await Server(config).serve([listener])
        for signal_number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(signal_number, signal.SIG_DFL)


def _create_listener(listen: str) -> socket.socket:
    """Bind `listen` before startup, so that a second process fails before it takes any action."""
    host, port = split_listen(listen)
    is_dual_stack = host == "::" and socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server(
            (host, port), family=family, backlog=2048, dualstack_ipv6=is_dual_stack
        )
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        advice = "Set `listen` or BURNWARDEN_LISTEN to another address."
        raise click.ClickException(f"cannot listen on {listen}: {cause}. {advice}") from None
    if sys.platform == "linux":
        # Accepted sockets inherit this: the kernel closes one whose client stops reading a response.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, _SEND_TIMEOUT_MILLISECONDS)
    return listener


def format_welcome(settings: Settings, config: Path | None) -> str:
    """Format the startup message. It contains no token, because a container's stdout is logged."""
    if settings.tokens:
        webhook_token_name = next((token.name for token in settings.tokens if token.role == "webhook"), None)
        token_description = (
            f"the token named {webhook_token_name}"
            if webhook_token_name
            else "a token with the webhook role; add one to `tokens`"
        )
        credentials = f"/etc/alertmanager/burnwarden-token  # holds {token_description}"
    else:
        credentials = json.dumps(str(settings.state_dir.absolute() / WEBHOOK_TOKEN_FILE), ensure_ascii=False)
    if not (settings.kubernetes or settings.slurm):
        mode = "No cluster is configured: node actions are recorded as not carried out."
    elif settings.dry_run:
        mode = "This is a dry run: it decides and records, but changes no cluster and pages nobody."
    else:
        mode = f"Dry run is off: it will cordon {'Slurm' if settings.slurm else 'Kubernetes'} nodes."
    installed_script = Path(sys.executable).with_name("burnwarden")
    program = "burnwarden" if which("burnwarden") or not installed_script.exists() else str(installed_script)
    test_alert_command = [program, "test-alert", *(["--config", str(config)] if config else [])]
    console = ""
    if not settings.tokens and sys.stdout.isatty():
        link = build_sign_in_link(settings.public_url, ensure_admin_token(settings.state_dir))
        console = f"Sign in to the console, once and within ten minutes: {link}\n"
    return f"""Burnwarden is running at {settings.public_url}
{console}{mode}

Add this receiver to alertmanager.yml, and route alerts to it:

receivers:
  - name: burnwarden
    webhook_configs:
      - url: {settings.public_url}/webhooks/alertmanager
        send_resolved: true
        http_config:
          authorization:
            credentials_file: {credentials}

Try it:

  {shlex.join(test_alert_command)}
"""
