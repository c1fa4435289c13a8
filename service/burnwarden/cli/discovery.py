"""Find the URL of the running service and a token for it."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

from burnwarden.cli.client import Client, ClientError
from burnwarden.cli.stored_logins import StoredLogin
from burnwarden.config.access import ADMIN_TOKEN_FILE, Location, Token, build_local_url
from burnwarden.config.environment import apply_environment_overrides
from burnwarden.config.files import convert_config, read_config
from burnwarden.config.secret import Secret
from burnwarden.domain.yaml_document import Document, DocumentError

_LOCATION_KEYS = ["listen", "state_dir", "tokens"]
_ROLES_BY_PRIVILEGE = ("admin", "operator", "read", "jobs", "webhook")


def create_client(config: Path | None, url: str | None, environ: Mapping[str, str]) -> Client:
    try:
        token = environ.get("BURNWARDEN_TOKEN", "").strip() or _read_token_file(environ)
        if url and token:
            return Client(url, token)
        document = apply_environment_overrides(read_config(config), environ, _LOCATION_KEYS)
        location = convert_config(document, Location)
        client = Client(url or build_local_url(location.listen), token)
    except ValueError as error:
        raise ClientError(str(error)) from None
    if token:
        return client
    local_token = ""
    # A local token is sent to a remote host only if --config was given together with the URL.
    if config or not url or urlsplit(client.url).hostname in ("127.0.0.1", "::1", "localhost"):
        local_token = _find_configured_token(document) or _read_admin_token(location.state_dir)
    return Client(client.url, StoredLogin(client.url).get_token() or local_token)


def create_anonymous_client(config: Path | None, url: str | None, environ: Mapping[str, str]) -> Client:
    if url:
        return Client(url, "")
    try:
        document = apply_environment_overrides(read_config(config), environ, _LOCATION_KEYS)
        return Client(build_local_url(convert_config(document, Location).listen), "")
    except ValueError as error:
        raise ClientError(str(error)) from None


def _read_token_file(environ: Mapping[str, str]) -> str:
    path = environ.get("BURNWARDEN_TOKEN_FILE")
    try:
        return Secret.read(Path(path)).get_value() if path else ""
    except ValueError as error:
        raise ValueError(f"BURNWARDEN_TOKEN_FILE: {error}") from None


def _find_configured_token(document: Document) -> str:
    """Return the most privileged configured token that the current user can read."""
    readable_tokens: list[Token] = []
    token_entries = document.get("tokens")
    for entry in token_entries.content if token_entries and isinstance(token_entries.content, list) else ():
        with suppress(DocumentError):
            readable_tokens.append(convert_config(entry, Token))
    readable_tokens.sort(key=lambda token: _ROLES_BY_PRIVILEGE.index(token.role))
    return readable_tokens[0].token.get_value() if readable_tokens else ""


def _read_admin_token(state_dir: Path) -> str:
    try:
        return Secret.read(state_dir / ADMIN_TOKEN_FILE).get_value()
    except ValueError:
        return ""  # the request then fails with a 401 or a connection error, which names the fix
