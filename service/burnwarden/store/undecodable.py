"""Tracks the rows whose document cannot be decoded.

A query omits such a row and records it here, so that the rest of its batch continues. The row is not
changed. `workflows/system/undecodable_rows.py` collects the records and escalates them. The records are in
memory because many queries run on read-only connections; after a restart, the next query records the row
again.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from sqlalchemy import Column, ColumnElement, Select, false, select, true

from burnwarden.store.budget_tables import budgets
from burnwarden.store.codec import CODECS, Codec, UndecodableError
from burnwarden.store.database import Connection
from burnwarden.store.drill_tables import drill_runs
from burnwarden.store.job_tables import job_states
from burnwarden.store.rollout_tables import rollouts
from burnwarden.store.tables import actions, forwarded_alerts, incidents, registers
from burnwarden.store.task_tables import tasks

BACKUP_PREFIX = "undecodable/"  # of the name under which `registers` keeps a document that was replaced
_MAX_RECORDS = 100  # between two collections; further rows are recorded when they are next read


class RowKey(NamedTuple):
    table: str
    key: str


class UndecodableRow(NamedTuple):
    error: UndecodableError
    is_active: bool  # work depends on the row, as opposed to history


class _DocumentTable(NamedTuple):
    key: Column[Any]
    document: Column[bytes]
    codec_name: str  # empty if the row's key names the codec
    is_active: ColumnElement[bool]


_TABLES = {
    "incidents": _DocumentTable(incidents.c.id, incidents.c.state, "incident", incidents.c.live),
    "actions": _DocumentTable(actions.c.id, actions.c.action, "action", actions.c.finished_at.is_(None)),
    "registers": _DocumentTable(registers.c.name, registers.c.value, "", true()),
    "budgets": _DocumentTable(budgets.c.slo, budgets.c.state, "budget", true()),
    "drill_runs": _DocumentTable(
        drill_runs.c.id, drill_runs.c.run, "drill_run", drill_runs.c.ended_at.is_(None)
    ),
    "rollouts": _DocumentTable(rollouts.c.id, rollouts.c.rollout, "rollout", rollouts.c.ended_at.is_(None)),
    "job_states": _DocumentTable(job_states.c.id, job_states.c.state, "job_run", false()),
    "tasks": _DocumentTable(tasks.c.id, tasks.c.run, "task_run", tasks.c.finished_at.is_(None)),
    "forwarded_alerts": _DocumentTable(
        forwarded_alerts.c.key,
        forwarded_alerts.c.content,
        "forwarded_alert",
        forwarded_alerts.c.ends_at.is_(None),
    ),
}
_recorded: set[RowKey] = set()


def decode_row[T](codec: Codec[T], table: str, key: int | str, data: bytes) -> T | None:
    """Return the document, or record the row and return None."""
    try:
        return codec.decode(data)
    except UndecodableError:
        record_row(RowKey(table, str(key)))
        return None


async def fetch_decodable[T](
    connection: Connection,
    query: Select[Any, Any],
    limit: int | None,
    decode: Callable[[Any, bytes], T | None],
) -> list[T]:
    """Return the first `limit` decodable documents of `query`, which selects a key and a document.

    Undecodable rows do not count towards `limit`, because callers treat a short page as the last one.
    """
    row_limit = limit
    while True:
        rows = (await connection.execute(query.limit(row_limit))).all()
        documents = [document for key, data in rows if (document := decode(key, data)) is not None]
        if row_limit is None or len(rows) < row_limit or len(documents[:limit]) == limit:
            return documents[:limit]
        row_limit *= 2


def record_row(row_key: RowKey) -> None:
    if len(_recorded) < _MAX_RECORDS or row_key.table == "registers":
        _recorded.add(row_key)


def collect_rows() -> list[RowKey]:
    """Return the rows recorded since the last call."""
    row_keys = sorted(_recorded)
    _recorded.clear()
    return row_keys


async def check_row(connection: Connection, row_key: RowKey) -> UndecodableRow | None:
    """Decode the row again. Return None if it has been repaired or deleted."""
    if (table := _TABLES.get(row_key.table)) is None:
        return None
    matches = table.key == table.key.type.python_type(row_key.key)
    if table.key is registers.c.name:
        matches |= table.key.startswith(f"{BACKUP_PREFIX}{row_key.key}/", autoescape=True)
    # A codec is unknown until its document is first used; the stored row then counts as still undecodable.
    codec = CODECS.get(table.codec_name or row_key.key.partition("/")[0])
    for data, is_active in await connection.execute(select(table.document, table.is_active).where(matches)):
        if codec is None:
            return UndecodableRow(UndecodableError("the document type is not in use"), bool(is_active))
        try:
            codec.decode(data)
        except UndecodableError as error:
            return UndecodableRow(error, bool(is_active))
    return None
