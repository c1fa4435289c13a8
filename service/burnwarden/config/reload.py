"""Loads all configuration files as one snapshot, and separates the keys that need a restart."""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass
from functools import reduce
from itertools import chain
from pathlib import Path
from typing import Any

from msgspec import Struct, structs

from burnwarden.config.destinations import DestinationSettings
from burnwarden.config.drills import Drill, load_drills
from burnwarden.config.files import read_file
from burnwarden.config.load import load_settings
from burnwarden.config.monitoring import Access, Transport
from burnwarden.config.runbooks import load_runbooks
from burnwarden.config.settings import Settings
from burnwarden.config.slos import load_slos
from burnwarden.config.watched_files import WatchedFiles, compute_digest, watch_path
from burnwarden.domain.runbooks.model import RunbookSet
from burnwarden.domain.yaml_document import DocumentError
from burnwarden.slo.model import Catalog

# A component reads each of these once, at startup. The chart's deployment.yaml has the same list.
RESTART_KEYS = (
    *("listen", "state_dir", "database_url", "database_pool_size", "log_level", "dry_run", "cluster"),
    *("kubernetes", "slurm", "prometheus", "alertmanager", "jobs", "nodes.pool_label", "outbox.lease"),
    *("budgets.admission", "budgets.sync_every", "budgets.trust_cache_for", "drills.admission_probe"),
    *("retention.every", "runbooks.reload_every"),
)
# These are reloaded if nothing but their credentials has changed, so that no credential goes to an old URL.
MONITORING_KEYS = frozenset({"prometheus", "alertmanager"})
_NO_CREDENTIALS = {"username": ""} | dict.fromkeys(
    ("bearer_token", "password", "ca_file", "cert_file", "key_file")
)

type FileDigests = dict[str, list[Hashable]]  # by top-level key


@dataclass(frozen=True, slots=True)
class SettingsSource:
    path: Path | None
    environ: Mapping[str, str]
    startup_files: WatchedFiles  # what was read to build the service


@dataclass(frozen=True, slots=True)
class LoadedFiles:
    settings: Settings  # with the running values of `restart_keys`
    runbooks: RunbookSet
    catalog: Catalog
    drills: dict[str, Drill]
    restart_keys: list[str]
    file_digests: FileDigests  # likewise


def load_files(
    source: SettingsSource | None, running_settings: Settings, running_digests: FileDigests
) -> LoadedFiles:
    """Without `source`, only the directories are read. Raises DocumentError for the first invalid file."""
    settings, restart_keys = running_settings, []
    # A pipe, as in `--config <(...)`, can be read only once.
    if source and not (source.path and source.path.exists() and not source.path.is_file()):
        settings = load_settings(source.path, source.environ)
        if source.path and settings != running_settings and not read_file(source.path).strip():
            raise DocumentError(str(source.path), 0, "the file is empty; write {} to use the defaults")
    for key in RESTART_KEYS:
        path = key.split(".")
        value, running_value = _get_value(settings, path), _get_value(running_settings, path)
        if _strip_credentials(value) != _strip_credentials(running_value):
            settings = _replace_value(settings, path, running_value)
            restart_keys.append(key)
    watch_tls_files(settings)
    file_digests = compute_file_digests(settings)
    for key in sorted(file_digests.keys() - MONITORING_KEYS):
        if file_digests[key] != running_digests[key] and key not in restart_keys:
            restart_keys.append(key)
        file_digests[key] = running_digests[key]
    catalog = load_slos(settings.slos)
    drills = load_drills(
        settings.drills, catalog, [destination.name for destination in settings.destinations]
    )
    return LoadedFiles(settings, load_runbooks(settings), catalog, drills, restart_keys, file_digests)


def list_changed_keys(previous: Settings, current: Settings) -> list[str]:
    previous_values = structs.asdict(previous)
    return [key for key, value in structs.asdict(current).items() if value != previous_values[key]]


def watch_tls_files(settings: Settings) -> None:
    for destination in settings.destinations:
        for path in _iter_tls_files(destination):
            watch_path(path)


def compute_tls_digests(destination: DestinationSettings) -> list[Hashable]:
    """A renewed certificate changes these, and no setting."""
    return [compute_digest(path) for path in _iter_tls_files(destination)]


def compute_file_digests(settings: Settings) -> FileDigests:
    """Watch and hash the files that the cluster's and the monitoring's clients read only once."""
    kubeconfig = settings.kubernetes.kubeconfig if settings.kubernetes else None
    paths_by_key = {
        "kubernetes": [kubeconfig] if kubeconfig else [],
        "slurm": list(_iter_tls_files(settings.slurm)),
        "prometheus": list(_iter_tls_files(settings.prometheus)),
        "alertmanager": list(_iter_tls_files(settings.alertmanager)),
    }
    for path in chain.from_iterable(paths_by_key.values()):
        watch_path(path)
    return {key: list(map(compute_digest, paths)) for key, paths in paths_by_key.items()}


def _iter_tls_files(transport: Transport | None) -> Iterator[Path]:
    return filter(None, (transport.ca_file, transport.cert_file, transport.key_file) if transport else ())


def _strip_credentials(value: object) -> object:
    return structs.replace(value, **_NO_CREDENTIALS) if isinstance(value, Access) else value


def _get_value(struct: Struct, path: list[str]) -> Any:
    return reduce(lambda value, key: structs.asdict(value)[key], path, struct)


def _replace_value[T: Struct](struct: T, path: list[str], value: object) -> T:
    key, *rest = path
    return structs.replace(
        struct, **{key: _replace_value(_get_value(struct, [key]), rest, value) if rest else value}
    )
