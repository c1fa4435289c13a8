"""The listen address and the API tokens: the part of the configuration that the CLI client also reads."""

import os
import re
import secrets
from contextlib import suppress
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Literal

from msgspec import Struct, field
from platformdirs import user_data_path

from burnwarden.config.secret import Secret

Role = Literal["webhook", "jobs", "read", "operator", "admin"]

DEFAULT_LISTEN = "127.0.0.1:9810"
MIN_TOKEN_LENGTH = 16  # a shorter token is treated as guessable
ADMIN_TOKEN_FILE = "admin-token"
WEBHOOK_TOKEN_FILE = "webhook-token"


def get_default_state_dir() -> Path:
    return user_data_path("burnwarden")


class Token(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    name: str
    """The name that timelines and the audit log show. Give each person their own token."""
    role: Role
    """What the token may do."""
    token: Secret
    """The value to send, such as the output of `openssl rand -hex 32`."""

    def __post_init__(self) -> None:
        if not self.name.strip() or not self.name.isprintable():
            raise ValueError("a token needs a printable name, which the timeline shows")
        if not re.fullmatch(r"[!-~]+", self.token.get_value()):
            raise ValueError("a token is sent in a header, so it must be printable ASCII with no spaces")


class Location(Struct, frozen=True, kw_only=True):
    """The keys that locate the service. Parsed separately, so `pause` works when other keys are invalid."""

    listen: str = DEFAULT_LISTEN
    state_dir: Path = field(default_factory=get_default_state_dir)


def split_listen(listen: str) -> tuple[str, int]:
    """Return the host and port. An empty host means all IPv4 addresses, as in Prometheus's flags."""
    match = re.fullmatch(r"(?:\[([0-9a-fA-F:.]+)\]|([\w.-]*)):([0-9]{1,5})", listen, re.ASCII)
    if not match or not 0 < int(match[3]) < 65536:
        raise ValueError("expected HOST:PORT, such as 127.0.0.1:9810, :9810 or '[::1]:9810'")
    return match[1] or match[2] or "0.0.0.0", int(match[3])


def build_local_url(listen: str) -> str:
    """Return the service's URL for a process on the same machine."""
    host, port = split_listen(listen)
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def ensure_admin_token(state_dir: Path) -> Token:
    return _ensure_token(state_dir / ADMIN_TOKEN_FILE, "admin")


def ensure_webhook_token(state_dir: Path) -> Token:
    return _ensure_token(state_dir / WEBHOOK_TOKEN_FILE, "webhook")


def _ensure_token(path: Path, role: Role) -> Token:
    """Read the token at `path`, generating it if needed. Replicas that share the directory share it."""
    if not path.exists():
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        # The temporary file has mode 0600, and the hard link publishes it atomically.
        with NamedTemporaryFile("w", dir=path.parent) as temporary_file:
            temporary_file.write(secrets.token_urlsafe(32))
            temporary_file.flush()
            os.fsync(temporary_file.fileno())
            with suppress(FileExistsError):
                path.hardlink_to(temporary_file.name)
    try:
        return Token(name=role, role=role, token=Secret.read(path))
    except ValueError as error:
        raise OSError(f"{path}: {error}; delete it to generate a new token") from None
