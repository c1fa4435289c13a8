"""Which changes of a mounted file are applied, and which are named as needing a restart."""

import json

import pytest

from burnwarden.config.load import load_settings
from burnwarden.config.reload import SettingsSource, compute_file_digests, load_files
from burnwarden.config.watched_files import WatchedFiles

URL = "https://server.invalid"


@pytest.mark.parametrize(
    ("config", "restart_keys"),
    [
        ({"database_url_file": "mounted"}, ["database_url"]),
        ({"kubernetes": {"kubeconfig": "mounted"}}, ["kubernetes"]),
        ({"slurm": {"url": URL, "token_file": "token", "cert_file": "mounted"}}, ["slurm"]),
        ({"prometheus": {"url": URL, "cert_file": "mounted"}}, []),
        ({"alertmanager": {"urls": [URL], "username": "sre", "password_file": "mounted"}}, []),
    ],
)
def test_changed_file_is_detected_and_either_applied_or_named(tmp_path, config, restart_keys):
    (path := tmp_path / "burnwarden.yaml").write_text(json.dumps(config))
    (tmp_path / "token").write_text("token")
    (tmp_path / "mounted").write_text("postgresql://first@db.invalid/burnwarden")
    source = SettingsSource(path, {}, WatchedFiles())
    with source.startup_files.record_reads():
        settings = load_settings(path, {})
        digests = compute_file_digests(settings)

    (tmp_path / "mounted").write_text("postgresql://second@db.invalid/burnwarden")
    loaded = load_files(source, settings, digests)

    assert source.startup_files.has_changed()
    assert loaded.restart_keys == restart_keys
    assert ((loaded.settings, loaded.file_digests) == (settings, digests)) == bool(restart_keys)
