"""Loads the bundled drills, and a directory that adds to them or replaces them by name."""

import re
from collections.abc import Collection
from pathlib import Path
from typing import Annotated

from msgspec import Meta, field, structs

from burnwarden.bundled import get_bundled_directory
from burnwarden.config.directories import list_files
from burnwarden.config.files import read_file
from burnwarden.domain.drills.definition import (
    Drill,
    Scheduled,
    check_deadlines,
    check_schedule,
    check_timezone,
)
from burnwarden.domain.policy import Positive
from burnwarden.domain.runbooks.model import StrictStruct
from burnwarden.domain.units import Duration
from burnwarden.domain.yaml_conversion import convert_document
from burnwarden.domain.yaml_document import Document, DocumentError, find_closest_match, read_document
from burnwarden.slo.model import Catalog
from burnwarden.slo.signals import GATES

__all__ = ["Drill", "DrillSettings", "load_drills"]

DEFAULT_SLO = "checkpoint-success"
_NAME_PATTERN = re.compile(r"[a-zA-Z][a-zA-Z0-9._-]{0,49}")


class DrillSettings(StrictStruct, frozen=True, kw_only=True):
    dir: Path | None = None
    """A directory of your own drills. A file with a bundled drill's name replaces that drill."""
    bundled: bool = True
    """Whether the bundled drills are loaded."""
    disabled: tuple[str, ...] = ()
    """The names of drills to leave out."""
    destinations: tuple[str, ...] = ()
    """The destinations that receive a drill's pages and tickets."""
    production: bool = False
    """Sends them to the real destinations instead, marked `[DRILL]` and at the lowest urgency. This tests the
    production keys."""
    scheduled: Scheduled = "auto"
    """With `auto`, a bundled drill neither runs on its schedule nor pages until it has passed once, or until
    `destinations` or `production` is set."""
    timezone: str = "UTC"
    """The time zone of the schedules."""
    deadlines: dict[str, Duration] = field(default_factory=dict)
    """Timeouts for the whole `run` (30m by default), for each `hop` (3m), or for one hop by its name."""
    page_after: Positive = 2
    """The number of consecutive failed runs that causes a page."""
    admission_probe: Annotated[str, Meta(pattern=r"^([a-z0-9][-a-z0-9]*/[a-z0-9][-a-z0-9.]*)?$")] = (
        "burnwarden-drill/probe"
    )
    """The Deployment, as `namespace/name`, whose dry-run patch the admission policy must deny. An empty value
    skips that hop."""

    def __post_init__(self) -> None:
        if self.production and self.destinations:
            raise ValueError("give either `destinations` or `production: true`, not both")
        check_timezone(self.timezone)
        check_deadlines(self.deadlines)


def load_drills(
    settings: DrillSettings, catalog: Catalog, destination_names: Collection[str]
) -> dict[str, Drill]:
    """Return the drills by name, with defaults from `settings`. Raises DocumentError for an invalid file."""
    _check_names("destinations", "destination", settings.destinations, destination_names)
    bundled_paths = (
        {path.stem: path for path in _list_drill_files(get_bundled_directory("drills"))}
        if settings.bundled
        else {}
    )
    user_paths: dict[str, Path] = {}
    for path in _list_drill_files(settings.dir) if settings.dir else ():
        if user_paths.setdefault(path.stem, path) != path:
            raise DocumentError(str(path), 0, f"{user_paths[path.stem]} has the same name; rename one")
    _check_names("disabled", "drill", settings.disabled, [*bundled_paths, *user_paths])
    slo_names = [slo.name for slo in catalog.slos]
    drills = {}
    for name, path in sorted((bundled_paths | user_paths).items()):
        if name not in settings.disabled:
            drill = _read_drill(path, slo_names if name in user_paths else None)
            drills[name] = structs.replace(
                drill,
                timezone=drill.timezone or settings.timezone,
                deadlines=settings.deadlines | drill.deadlines,
                source=str(path) if name in user_paths else "bundled",
            )
    return drills


def _list_drill_files(directory: Path) -> list[Path]:
    return [path for path in list_files(directory, ".yaml", ".yml") if path.stem != "kustomization"]


def _read_drill(path: Path, slo_names: Collection[str] | None) -> Drill:
    """`slo_names` is None for a bundled drill, which may name an SLO that the user has disabled."""
    document = read_document(read_file(path), str(path))
    if not isinstance(document.content, dict):
        raise document.build_error("a drill is a mapping of keys, such as `kind: gate`")
    if not _NAME_PATTERN.fullmatch(path.stem):
        raise document.build_error(
            "name the file with a letter, then up to 49 letters, digits, dots and dashes"
        )
    document.content.setdefault("name", Document(document.origin, 1, path.stem, path.stem))
    drill = convert_document(document, Drill)
    if drill.name != path.stem:
        raise document.build_error(
            "a drill takes its file's name; rename the file, or leave this out", "name"
        )
    for key, text, check in (
        ("schedule", drill.schedule, check_schedule),
        ("timezone", drill.timezone, check_timezone),
    ):
        try:
            if text:
                check(text)
        except ValueError as error:
            raise document.build_error(f"{key}: {error}", key) from None
    if drill.kind == "gate" and not drill.series and drill.alert not in GATES:
        hint = _build_name_hint(drill.alert, GATES)
        cause = f"{drill.alert!r} is no bundled gate, so it needs `series`; {hint}"
        raise document.build_error(cause, "alert")
    if drill.kind == "burn":
        drill = structs.replace(drill, slo=drill.slo or DEFAULT_SLO)
        if slo_names is not None and drill.slo not in slo_names:
            raise document.build_error(
                f"no SLO is named {drill.slo!r}; {_build_name_hint(drill.slo, slo_names)}", "slo"
            )
    return drill


def _check_names(key: str, kind: str, names: Collection[str], valid_names: Collection[str]) -> None:
    for name in names:
        if name not in valid_names:
            cause = f"drills.{key}: no {kind} is named {name!r}; {_build_name_hint(name, valid_names)}"
            raise DocumentError("the configuration", 0, cause)


def _build_name_hint(name: str, valid_names: Collection[str]) -> str:
    suggestion = find_closest_match(name, list(valid_names))
    return (
        f"did you mean {suggestion!r}?"
        if suggestion
        else f"there are: {', '.join(list(valid_names)[:20]) or 'none'}"
    )
