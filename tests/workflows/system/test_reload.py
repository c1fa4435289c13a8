"""Reloading the runbook directory."""

import os
from unittest.mock import Mock

import pytest

from burnwarden.config import reload

RUNBOOK = '---\nmatch:\n  - alertname="Example"\nsteps:\n  - do: ticket\n    after: {delay}\n---\n# Example\n'


@pytest.fixture(autouse=True)
def no_settle_delay(monkeypatch):
    monkeypatch.setattr("burnwarden.workflows.system.reload._SETTLE_SECONDS", 0)


@pytest.fixture
def parser(monkeypatch):
    monkeypatch.setattr(reload, "load_runbooks", parser := Mock(wraps=reload.load_runbooks))
    return parser


async def reload_twice(service):
    """Return the example's delay in seconds, and whether an error is reported."""
    for _ in range(2):
        await service.reloader.reload_if_changed()
    runbook = service.context_provider.runbooks.get("example")
    return runbook and runbook.steps[0].after, bool(service.reloader.last_result.error)


async def test_files_are_parsed_once_for_each_change_of_content(service, runbook_directory, parser):
    path = runbook_directory / "example.md"
    path.write_text(RUNBOOK.format(delay="1m"))
    assert (await reload_twice(service), parser.call_count) == ((60, False), 1)

    status = path.stat()
    path.write_text(RUNBOOK.format(delay="2m"))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert (await reload_twice(service), parser.call_count) == ((120, False), 2)

    path.write_text(RUNBOOK.format(delay="soon"))
    assert (await reload_twice(service), parser.call_count) == ((120, True), 3)

    path.unlink()
    assert (await reload_twice(service), parser.call_count) == ((None, False), 4)


async def test_read_error_is_cleared_when_the_same_files_return(service, runbook_directory):
    (runbook_directory / "example.md").write_text(RUNBOOK.format(delay="1m"))
    assert await reload_twice(service) == (60, False)
    moved_directory = runbook_directory.rename(runbook_directory.with_name("moved"))
    assert await reload_twice(service) == (60, True)
    moved_directory.rename(runbook_directory)
    assert await reload_twice(service) == (60, False)
