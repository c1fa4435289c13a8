"""Fixtures over the servers in this package."""

from contextlib import ExitStack

import pytest

from burnwarden.store.database import Database
from tests.support import processes
from tests.support.migrated import copy_migrated_sqlite, migrate_database
from tests.support.postgres import Postgres
from tests.support.prometheus import ScrapeTarget
from tests.support.service import Service


@pytest.fixture(scope="session")
def postgres():
    """Shared by a worker's tests. A test that stops its database starts a `Postgres` of its own."""
    with Postgres() as server:
        migrate_database(server.get_url("template1"))
        yield server


def _needs_empty_database(request):
    return request.node.get_closest_marker("empty_database") is not None


@pytest.fixture
def postgres_url(request, postgres):
    with postgres.create_temporary_database(empty=_needs_empty_database(request)) as url:
        yield url


@pytest.fixture
def sqlite_url(request, tmp_path):
    path = tmp_path / "burnwarden.db"
    if not _needs_empty_database(request):
        copy_migrated_sqlite(path)
    return f"sqlite:///{path}"


@pytest.fixture(params=["sqlite", "postgres"])
def database_url(request):
    """A database of each kind in turn, with no rows. It has no tables either in an `empty_database` test."""
    return request.getfixturevalue(f"{request.param}_url")


@pytest.fixture
async def db(database_url):
    db = Database(database_url)
    await db.migrate()
    yield db
    await db.close()


def _yield_start_function():
    with ExitStack() as stack:
        yield stack.enter_context


@pytest.fixture
def start():
    """`start(Prometheus(...))` starts a server and stops it when the test ends."""
    yield from _yield_start_function()


@pytest.fixture(scope="module")
def start_shared():
    """As `start`, for servers that a file's tests share."""
    yield from _yield_start_function()


@pytest.fixture
def scrape_target(start):
    return start(ScrapeTarget())


@pytest.fixture
def serve(start):
    """`serve(dry_run=True)` is a ready `Service` with those top-level keys."""
    return lambda config=(), **keys: start(Service(dict(config) | keys))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.failed:
        report.sections += [
            (f"{item.name} (pid {item.pid})", item.read_log(40)) for item in processes.running
        ]
    return report
