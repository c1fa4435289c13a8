"""Loads the bundled SLOs, and user files that add to them or replace them by name."""

from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Annotated

from msgspec import Meta, field, structs

from burnwarden.bundled import get_bundled_directory
from burnwarden.config.directories import list_files
from burnwarden.config.files import read_file
from burnwarden.domain.runbooks.model import StrictStruct
from burnwarden.domain.units import DAY, HOUR, Duration
from burnwarden.domain.yaml_document import Document, DocumentError, find_closest_match, read_documents
from burnwarden.slo.catalog import SLOTH_PERIOD_SECONDS, read_catalog
from burnwarden.slo.model import Catalog
from burnwarden.slo.options import to_fraction
from burnwarden.slo.timing import Timing

Percent = Annotated[float, Meta(ge=1, lt=100)]


class SloSettings(StrictStruct, frozen=True, kw_only=True):
    dir: Path | None = None
    """A directory of `*.yaml`, `*.yml` and `*.json` files. An SLO with a bundled SLO's name replaces it."""
    files: tuple[Path, ...] = ()
    """Further SLO files."""
    bundled: bool = True
    """Whether the bundled SLOs are loaded."""
    disabled: tuple[str, ...] = ()
    """The names of SLOs to leave out."""
    targets: dict[str, Percent] = field(default_factory=dict)
    """Replacement targets in percent, by SLO, such as `{gpu-allocatable: 97}`."""
    sloth_period: Duration = Duration(SLOTH_PERIOD_SECONDS)
    """The window of Sloth's SLOs, and of OpenSLO v1alpha SLOs that have none."""
    rules: Timing = field(default_factory=Timing)
    """The timing of the rules that `burnwarden rules` prints."""

    def __post_init__(self) -> None:
        if not HOUR <= self.sloth_period <= 366 * DAY:
            raise ValueError("sloth_period must be between 1h and 366d")


def load_slos(settings: SloSettings) -> Catalog:
    """Raises DocumentError."""
    user_catalog = read_slo_files([*filter(None, [settings.dir]), *settings.files], settings.sloth_period)
    bundled_catalog = _read_bundled_catalog() if settings.bundled else read_catalog([])
    slos = {slo.name: slo for slo in (*bundled_catalog.slos, *user_catalog.slos)}
    trends = {trend.name: trend for trend in (*bundled_catalog.trends, *user_catalog.trends)}
    _check_names("disabled", settings.disabled, [*slos, *trends])
    _check_names("targets", settings.targets, list(slos))
    for name, percent in settings.targets.items():
        slos[name] = structs.replace(slos[name], target=to_fraction(percent))
    return Catalog(
        tuple(slo for name, slo in slos.items() if name not in settings.disabled),
        tuple(trend for name, trend in trends.items() if name not in settings.disabled),
        user_catalog.notes,
    )


@cache
def _read_bundled_catalog() -> Catalog:
    paths = list_files(get_bundled_directory("slos"), ".yaml")
    return read_catalog(document for path in paths for document in read_documents(read_file(path), "bundled"))


def read_slo_files(paths: Iterable[Path], sloth_period: float = SLOTH_PERIOD_SECONDS) -> Catalog:
    """Each of `paths` is a file or a directory."""
    files = (file for path in paths for file in (_list_slo_files(path) if path.is_dir() else [path]))
    documents: list[Document] = []
    for file in {file.resolve(): file for file in files}.values():
        if not (file_documents := read_documents(read_file(file), str(file))):
            raise DocumentError(str(file), 0, "the file is empty")
        documents += file_documents
    return read_catalog(documents, sloth_period)


def _list_slo_files(directory: Path) -> list[Path]:
    return [path for path in list_files(directory, ".yaml", ".yml", ".json") if path.stem != "kustomization"]


def _check_names(key: str, names: Iterable[str], valid_names: list[str]) -> None:
    for name in names:
        if name not in valid_names:
            suggestion = find_closest_match(name, valid_names)
            hint = (
                f"did you mean {suggestion!r}?"
                if suggestion
                else f"the SLOs are {', '.join(valid_names) or 'none'}"
            )
            raise DocumentError("the configuration", 0, f"slos.{key}: no SLO is named {name!r}; {hint}")
