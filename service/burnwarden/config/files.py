"""Reads user files from disk, and reports errors with the file's path."""

from pathlib import Path

from burnwarden.config.secret import Secret
from burnwarden.config.watched_files import watch_path
from burnwarden.domain.yaml_conversion import convert_document
from burnwarden.domain.yaml_document import MAX_BYTES, Document, DocumentError, Origin, read_document


def read_file(path: Path) -> bytes:
    """Read at most `MAX_BYTES + 1` bytes, so that an oversized file is rejected without being loaded."""
    watch_path(path)
    try:
        with path.open("rb") as file:
            return file.read(MAX_BYTES + 1)
    except OSError as error:
        raise DocumentError(str(path), 0, f"cannot read the file: {error.strerror}") from None


def read_config(path: Path | None) -> Document:
    if path is None:
        return Document(Origin("the configuration"), 0, {})
    return read_document(read_file(path), str(path), directory=path.absolute().parent)


def convert_config[T](document: Document, kind: type[T]) -> T:
    return convert_document(document, kind, hooks={Secret: Secret.parse}, secrets={Secret: Secret.read})
