"""Lists the files in a directory of runbooks, SLOs or drills."""

from pathlib import Path

from burnwarden.config.watched_files import watch_path
from burnwarden.domain.yaml_document import DocumentError

MAX_DEPTH = 8


def list_files(directory: Path, *suffixes: str, _depth: int = 0) -> list[Path]:
    """List files recursively. Skips hidden entries, such as editor backups and a ConfigMap's `..data`."""
    if _depth > MAX_DEPTH:
        raise DocumentError(
            str(directory), 0, f"directories are nested more than {MAX_DEPTH} deep; check for a symlink loop"
        )
    watch_path(directory)
    files = []
    try:
        for path in sorted(directory.iterdir()):
            if path.name.startswith("."):
                continue
            if path.is_dir():
                files += list_files(path, *suffixes, _depth=_depth + 1)
            elif path.suffix.lower() in suffixes:
                files.append(path)
    except OSError as error:
        raise DocumentError(str(directory), 0, f"cannot read the directory: {error.strerror}") from None
    return files
