"""`login` and `logout`: single sign-on with the device flow."""

import os
import time
from typing import Any

import click

from burnwarden.cli.client import Client, ClientError
from burnwarden.cli.options import with_anonymous_client
from burnwarden.cli.output import escape_line
from burnwarden.cli.stored_logins import StoredLogin

_SLOW_DOWN_SECONDS = 5  # RFC 8628, section 3.5


@click.command("login")
@with_anonymous_client
def log_in(client: Client) -> None:
    """Sign in with the identity provider.

    The credential is stored for this server's URL only. The browser may be on another machine.
    """
    device = client.post("login/device")
    click.echo(escape_line(f"Open {device['verification_uri']} and confirm the code {device['user_code']}"))
    credential = _wait_for_credential(client, device)
    StoredLogin(client.url).write(credential)
    click.echo(
        escape_line(f"Signed in to {client.url} as {credential['name']}, with the {credential['role']} role.")
    )
    for variable in ("BURNWARDEN_TOKEN", "BURNWARDEN_TOKEN_FILE"):
        if os.environ.get(variable):
            click.echo(f"Note: {variable} is set, and takes precedence over this sign-in.", err=True)


@click.command("logout")
@with_anonymous_client
def log_out(client: Client) -> None:
    """Delete the credential that `login` stored, and revoke its refresh token."""
    stored_login = StoredLogin(client.url)
    if (credential := stored_login.read()) is None:
        click.echo(f"Not signed in to {client.url}.")
        return
    stored_login.path.unlink(missing_ok=True)
    click.echo(f"Signed out of {client.url}.")
    if credential["refresh_token"]:
        try:
            client.post("login/revoke", {"refresh_token": credential["refresh_token"]})
        except ClientError as error:
            click.echo(f"Note: the refresh token was deleted but not revoked: {error.message}", err=True)


def _wait_for_credential(client: Client, device: dict[str, Any]) -> dict[str, Any]:
    deadline, interval_seconds = time.monotonic() + device["expires_in"], max(device["interval"], 1)
    while time.monotonic() < deadline:
        time.sleep(interval_seconds)
        try:
            result = client.post("login/token", {"device_code": device["device_code"]})
        except ClientError as error:
            if error.status == 503:
                continue
            raise
        if result["state"] == "complete":
            credential: dict[str, Any] = result["credential"]
            return credential
        if result["state"] == "slow_down":
            interval_seconds += _SLOW_DOWN_SECONDS
    raise ClientError("the code expired before it was confirmed. Run `burnwarden login` again.")
