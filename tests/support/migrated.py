"""Databases at the current schema. Tests copy them, because the migrations cost 0.5 s of CPU."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from functools import cache

from burnwarden.store.database import Database
from tests.support.processes import create_temporary_directory


def migrate_database(url):
    async def migrate():
        db = Database(url)
        await db.migrate()
        await db.close()

    with ThreadPoolExecutor(1) as pool:  # the caller may be running an event loop
        pool.submit(asyncio.run, migrate()).result()


@cache
def _create_sqlite_template():
    path = create_temporary_directory("template") / "burnwarden.db"
    migrate_database(f"sqlite:///{path}")
    return path


def copy_migrated_sqlite(path):
    _create_sqlite_template().copy(path)
