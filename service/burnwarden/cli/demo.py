"""The `demo` command, which runs the service on a simulated fleet in a temporary directory."""

import shlex
import signal
import socket
import sys
import time
from contextlib import suppress
from pathlib import Path
from shutil import which
from tempfile import TemporaryDirectory

import click

from burnwarden.cli.output import escape_line, print_text
from burnwarden.cli.serve import run_server
lazy from burnwarden.auth.sessions import build_sign_in_link
lazy from burnwarden.config.access import ensure_admin_token
lazy from burnwarden.demo.server import LABEL, build_demo_settings, create_demo
lazy from burnwarden.logs import configure_logs

_HOST, _PORT = "127.0.0.1", 9820  # differs from the service's default port
_COLOURS = {
    "page": "red",
    "guard": "red",
    "freeze": "red",
    "cordon": "yellow",
    "release": "green",
    "thaw": "green",
}


@click.command("demo")
@click.option("--port", type=click.IntRange(1, 65535), help=f"By default {_PORT}, or else any that is free.")
@click.option("--speed", type=click.IntRange(1, 20), default=1, help="Play this many times as fast.")
def run_demo(port: int | None, speed: int) -> None:
    """Run the service on a simulated fleet.

    It needs no cluster, reads no configuration and no BURNWARDEN_* variable, and leaves nothing behind.
    """
    # SIGHUP and SIGTERM become SIGINT, so that the temporary directory is removed even during startup.
    for signal_number in (signal.SIGHUP, signal.SIGTERM):
        signal.signal(signal_number, lambda *_: signal.raise_signal(signal.SIGINT))
    listen = f"{_HOST}:{_find_free_port(port)}"
    print_text("Simulating eight weeks of a GPU fleet…")

    with TemporaryDirectory(prefix="burnwarden-demo-") as directory:
        settings = build_demo_settings(Path(directory), listen, speed)
        configure_logs(settings.log_level)
        url, token = settings.public_url, ensure_admin_token(settings.state_dir)
        event_printer = _EventPrinter()
        app = create_demo(settings, event_printer.print_event, speed)
        welcome = _format_welcome(LABEL, url, build_sign_in_link(url, token), token.token.get_value())
        run_server(app, settings, ready=lambda: event_printer.start(welcome))
    with suppress(OSError):  # the terminal may have been closed
        print_text("The demo has ended, and its data is deleted.")


def _find_free_port(requested_port: int | None) -> int:
    for port in (requested_port,) if requested_port else (_PORT, 0):
        with suppress(OSError), socket.create_server((_HOST, port)) as listener:
            return int(listener.getsockname()[1])
    raise click.ClickException(f"cannot listen on port {requested_port or _PORT}; choose another with --port")


class _EventPrinter:
    is_started = False  # events before the welcome message belong to the seeded history

    def start(self, welcome: str) -> None:
        print_text(welcome)
        self.is_started = True

    def print_event(self, source: str, message: str) -> None:
        if not self.is_started:
            return
        is_simulated = source == "fleet"
        label = click.style(source.ljust(7), fg=_COLOURS.get(source), bold=True)
        line = f"{time.strftime('%H:%M:%S')}  {label}  {click.style(escape_line(message), bold=is_simulated)}"
        with suppress(OSError):
            click.echo(f"\n{line}" if is_simulated else line)


def _format_welcome(label: str, url: str, link: str, token: str) -> str:
    command = "burnwarden" if which("burnwarden") else shlex.quote(sys.argv[0])
    return f"""
{label}. The service is real; the nodes, jobs, monitoring and pager are not.

  Console  {link}
  Token    {token}

The link signs you in once, within ten minutes. After that, use the token.

In another terminal:

  export BURNWARDEN_URL={url} BURNWARDEN_TOKEN={token}
  {command} status
  {command} may-deploy training-platform
  {command} scorecard

In the next two minutes a GPU overheats, a rack trips the guard and a budget freezes.
Ctrl-C ends the demo.
"""
