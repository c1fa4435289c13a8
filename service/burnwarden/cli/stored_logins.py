"""The credentials of `burnwarden login`: one file with mode 0600 for each server URL."""

import fcntl
import hashlib
import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

from platformdirs import user_config_path

from burnwarden.cli.client import Client, ClientError

_REFRESH_MARGIN_SECONDS = 30


class StoredLogin:
    def __init__(self, url: str) -> None:
        """`url` is normalized, as in `Client.url`."""
        self._url = url
        self.path = (
            user_config_path("burnwarden") / "logins" / f"{hashlib.sha256(url.encode()).hexdigest()}.json"
        )

    def read(self) -> dict[str, Any] | None:
        try:
            credential: dict[str, Any] = json.loads(self.path.read_bytes())
        except FileNotFoundError, NotADirectoryError, PermissionError, ValueError:
            return None
        return credential

    def write(self, credential: dict[str, Any]) -> None:
        try:
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with NamedTemporaryFile("w", dir=self.path.parent, delete=False) as file:  # its mode is 0600
                json.dump(credential | {"url": self._url}, file)
            Path(file.name).replace(self.path)
        except OSError as error:
            raise ClientError(f"cannot store the sign-in in {self.path.parent}: {error.strerror}") from None

    def get_token(self) -> str:
        """Return the stored token, refreshed if it is about to expire, or "" if there is none."""
        if (credential := self.read()) and _needs_refresh(credential):
            # Two commands must not both use a refresh token: the provider may treat that as theft.
            with self._lock():
                if (credential := self.read()) and _needs_refresh(credential):
                    credential = self._refresh_credential(credential)
        return credential["token"] if credential else ""

    def _refresh_credential(self, credential: dict[str, Any]) -> dict[str, Any]:
        try:
            result = Client(self._url, "").post("login/token", {"refresh_token": credential["refresh_token"]})
        except ClientError as error:
            if error.status is None:
                raise
            if time.time() < credential["expires_at"]:
                return credential
            raise ClientError(
                f"the sign-in to {self._url} has expired and cannot be refreshed: {error.message}. "
                "Run `burnwarden login`, or set BURNWARDEN_TOKEN."
            ) from None
        refreshed: dict[str, Any] = result["credential"]
        self.write(refreshed)
        return refreshed

    @contextmanager
    def _lock(self) -> Iterator[None]:
        (lock_path := self.path.with_suffix(".lock")).touch(0o600)
        with lock_path.open("w") as lock_file:
            fcntl.flock(lock_file, fcntl.LOCK_EX)
            yield


def _needs_refresh(credential: dict[str, Any]) -> bool:
    return (
        bool(credential["refresh_token"]) and time.time() > credential["expires_at"] - _REFRESH_MARGIN_SECONDS
    )
