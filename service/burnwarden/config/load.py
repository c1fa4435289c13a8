"""Loads the settings from the file and the environment, and validates constraints across keys."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from burnwarden.config.access import split_listen
from burnwarden.config.environment import apply_environment_overrides
from burnwarden.config.files import convert_config, read_config
from burnwarden.config.monitoring import check_url
from burnwarden.config.settings import Settings
from burnwarden.domain.yaml_document import Document

_KEYS = [*Settings.__struct_encode_fields__, "database_url_file"]
# Strict, because the driver would parse part of a mistyped password as a host or a port, and log it.
_DATABASE_URL_PATTERN = re.compile(
    r"sqlite(\+\w+)?:///.+"
    r"|postgres(ql)?(\+\w+)?://([^:/]*(:[^@]*)?@)?(\[[\w:.]+\]|[^/:?@\s]*)(:\d{1,5})?(/[^@?]*)?(\?.*)?"
)


def load_settings(path: Path | None, environ: Mapping[str, str]) -> Settings:
    """Raises DocumentError, which names the file and line, or the variable, and never contains a secret."""
    document = apply_environment_overrides(read_config(path), environ, _KEYS)
    settings = convert_config(document, Settings)
    _validate_settings(settings, document)
    return settings


def _validate_settings(settings: Settings, document: Document) -> None:
    try:
        split_listen(settings.listen)
    except ValueError as error:
        raise document.build_error(f"listen: {error}", "listen") from None
    try:
        check_url("external_url", settings.public_url)
    except ValueError as error:
        raise document.build_error(str(error), "external_url") from None
    for backend in ("kubernetes", "slurm"):
        if (block := document.get(backend)) and block.text == "":
            raise block.build_error(
                f"{backend}: the block is empty; remove it, or write {{}} for the defaults"
            )
    if settings.kubernetes and settings.slurm:
        raise document.build_error(
            "one instance manages one cluster: set either kubernetes or slurm", "slurm"
        )
    if settings.database_url and not _DATABASE_URL_PATTERN.fullmatch(settings.database_url.get_value()):
        key = "database_url" if document.get("database_url") else "database_url_file"
        forms = "postgresql://USER:PASSWORD@HOST:PORT/DATABASE, with %40 for an @ in the password"
        raise document.build_error(f"{key}: expected {forms}, or sqlite:///PATH", key)
    for name, seconds in _list_required_intervals(settings).items():
        if seconds == 0:
            raise document.build_error(f"{name}: this must be more than 0s", *name.split("."))
    _check_unique(document, "tokens", "name", [token.name for token in settings.tokens])
    _check_unique(document, "tokens", "token", [token.token.get_value() for token in settings.tokens])
    _check_unique(
        document, "destinations", "name", [destination.name for destination in settings.destinations]
    )
    _check_unique(document, "tasks", "name", [task.name for task in settings.tasks])
    for index, task in enumerate(settings.tasks):
        backend = task.type.partition("_")[0]
        if not {"kubernetes": settings.kubernetes, "slurm": settings.slurm}.get(backend, True):
            cause = f"tasks[{index}]: type {task.type} needs the `{backend}` block"
            raise document.build_error(cause, "tasks", index, "type")
        # Without `conf`, the commands could reach a different cluster than slurmrestd does.
        if task.type == "slurm" and settings.slurm and settings.slurm.url and not settings.slurm.conf:
            cause = (
                f"tasks[{index}]: slurmrestd cannot run tasks; also set `slurm.conf`, for scontrol and srun"
            )
            raise document.build_error(cause, "tasks", index, "type")


def _list_required_intervals(settings: Settings) -> dict[str, float]:
    """Return the durations for which zero would silently disable a guard or cause a busy loop."""
    intervals: dict[str, float] = {
        "guards.window": settings.guards.window,
        "releases.check_every": settings.releases.check_every,
        "runbooks.reload_every": settings.runbooks.reload_every,
        "outbox.lease": settings.outbox.lease,
        "outbox.first_retry": settings.outbox.first_retry,
        "outbox.longest_retry": settings.outbox.longest_retry,
    }
    if settings.alertmanager:
        intervals["alertmanager.reconcile_every"] = settings.alertmanager.reconcile_every
        intervals["alertmanager.heartbeat_timeout"] = settings.alertmanager.heartbeat_timeout
    return intervals


def _check_unique(document: Document, block: str, key: str, values: Sequence[str]) -> None:
    first_indexes: dict[str, int] = {}
    for index, value in enumerate(values):
        if first_indexes.setdefault(value, index) != index:
            cause = (
                f"{block}[{index}] has the same {key} as {block}[{first_indexes[value]}]; each needs its own"
            )
            raise document.build_error(cause, block, index, key)
