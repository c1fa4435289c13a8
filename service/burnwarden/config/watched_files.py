"""Records the files and directories that a load of the configuration reads, to detect a later change."""

import hashlib
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

_MAX_BYTES = 8 << 20  # more than any configuration file may have


class WatchedFiles:
    """Compares content, because a ConfigMap update replaces a symlink and may keep the modification time."""

    def __init__(self) -> None:
        self._digests: dict[Path, Hashable] = {}

    def add_path(self, path: Path) -> None:
        if path not in self._digests:
            self._digests[path] = compute_digest(path)

    def has_changed(self) -> bool:
        return any(compute_digest(path) != digest for path, digest in self._digests.items())

    @contextmanager
    def record_reads(self) -> Iterator[None]:
        with _on_read.set(self.add_path):
            yield


_on_read: ContextVar[Callable[[Path], None] | None] = ContextVar("on_read", default=None)


def watch_path(path: Path) -> None:
    """Call this before reading `path`, so that a change during the read is detected afterwards."""
    if on_read := _on_read.get():
        on_read(path)


def compute_digest(path: Path) -> Hashable:
    """Return a value that changes with a file's content, a directory's names, or the error of reading it."""
    try:
        if path.is_dir():
            return frozenset(entry.name for entry in path.iterdir() if not entry.name.startswith("."))
        if path.exists() and not path.is_file():
            return None  # reading a pipe would consume it
        with path.open("rb") as file:
            return hashlib.sha256(file.read(_MAX_BYTES)).digest()
    except OSError as error:
        return error.errno
