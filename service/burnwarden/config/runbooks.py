"""Load the runbooks: the bundled ones, and a directory that adds to them or replaces them by name."""

from collections.abc import Collection, Mapping
from functools import cache
from pathlib import Path

from burnwarden.bundled import get_bundled_directory
from burnwarden.config.directories import list_files
from burnwarden.config.files import read_file
from burnwarden.config.settings import RunbookSettings, Settings
from burnwarden.domain.runbooks.model import Runbook, RunbookSet
from burnwarden.domain.runbooks.parser import RunbookFile, build_runbook, parse_runbook_file, resolve_extends
from burnwarden.domain.severities import Severities
from burnwarden.domain.yaml_document import DocumentError


def load_runbooks(settings: Settings) -> RunbookSet:
    return parse_runbooks(read_runbook_files(settings.runbooks), settings)


def read_runbook_files(settings: RunbookSettings) -> dict[Path, bytes]:
    return {path: read_file(path) for path in _list_files(settings.dir)} if settings.dir else {}


def parse_runbooks(contents: Mapping[Path, bytes], settings: Settings) -> RunbookSet:
    """Raises DocumentError for the first invalid file, so that a partial set is never used."""
    destination_names = [destination.name for destination in settings.destinations]
    return _build_runbook_set(contents, settings.runbooks, destination_names, settings.severities)


def load_library(
    settings: RunbookSettings, destination_names: Collection[str], severities: Severities | None = None
) -> RunbookSet:
    return _build_runbook_set(read_runbook_files(settings), settings, destination_names, severities)


def _build_runbook_set(
    contents: Mapping[Path, bytes],
    settings: RunbookSettings,
    destination_names: Collection[str],
    severities: Severities | None,
) -> RunbookSet:
    files: dict[str, RunbookFile] = {}
    for path, content in contents.items():
        if path.stem in files:
            raise DocumentError(str(path), 0, f"{files[path.stem].source} has the same name; rename one")
        files[path.stem] = parse_runbook_file(content, path.stem, str(path))
    runbooks = {
        name: build_runbook(resolve_extends(file, files, _parse_bundled_files()), destination_names)
        for name, file in files.items()
    }
    return RunbookSet(((_build_bundled() if settings.bundled else {}) | runbooks).values(), severities)


@cache
def _parse_bundled_files() -> dict[str, RunbookFile]:
    paths = _list_files(get_bundled_directory("runbooks"))
    return {path.stem: parse_runbook_file(read_file(path), path.stem, "bundled") for path in paths}


@cache
def _build_bundled() -> dict[str, Runbook]:
    files = _parse_bundled_files()
    return {name: build_runbook(resolve_extends(file, {}, files), ()) for name, file in files.items()}


def _list_files(directory: Path) -> list[Path]:
    return [path for path in list_files(directory, ".md", ".markdown") if path.stem.lower() != "readme"]
