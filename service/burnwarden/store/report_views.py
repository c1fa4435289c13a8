"""The `report_*` views, which are a public interface: append columns, and never rename or retype one.

They are installed around the migrations instead of by one, so that a migration can alter any table.
A changed definition takes effect with the next migration.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from typing import NamedTuple

from sqlalchemy import Connection, inspect


class _Type(StrEnum):
    TEXT = "text"
    INTEGER = "bigint"
    FLOAT = "double precision"
    BOOLEAN = "boolean"
    TIMESTAMP = "timestamptz"


class _Column(NamedTuple):
    name: str
    type: _Type
    expression: str = ""  # by default, `name`


class _View(NamedTuple):
    source: str  # the FROM and WHERE clauses
    columns: list[_Column]


def _list_columns(column_type: _Type, *names: str, **expressions: str) -> list[_Column]:
    return [_Column(name, column_type, sql) for name, sql in (dict.fromkeys(names, "") | expressions).items()]


def _define_views(for_postgres: bool) -> dict[str, _View]:
    def extract_json(column: str, *path: str) -> str:
        if for_postgres:  # its JSON operators reject an escaped NUL anywhere in the document
            document = rf"replace(convert_from({column}, 'UTF8'), E'\\u0000', E'\\ufffd')"
            return f"json_extract_path_text(CAST({document} AS json), {', '.join(map(repr, path))})"
        document = f"CAST({column} AS text)"
        return f"CASE WHEN json_valid({document}) THEN json_extract({document}, '$.{'.'.join(path)}') END"

    now = "date_part('epoch', now())" if for_postgres else "(julianday('now') - 2440587.5) * 86400"
    hours = f"(coalesce(ended_at, {now}) - started_at) / 3600"
    # A substring search, so that counting incidents parses no JSON. A quote within a string is escaped.
    dry_run_key = """'"dry_run":true'"""
    dry_run_offset = (
        f"position(CAST({dry_run_key} AS bytea) IN state)"
        if for_postgres
        else f"instr(CAST(state AS text), {dry_run_key})"
    )
    return {
        "report_incidents": _View(
            f"incidents WHERE NOT drill AND {dry_run_offset} = 0",
            [
                *_list_columns(_Type.INTEGER, "id"),
                *_list_columns(
                    _Type.TEXT,
                    kind="CASE kind WHEN 'hold' THEN 'blocked' ELSE kind END",
                    subject="subject",
                    title=extract_json("state", "title"),
                    severity="severity",
                    runbook="runbook",
                    cordon_phase="CASE phase WHEN 'held' THEN 'blocked' ELSE phase END",
                    acknowledged_by=extract_json("state", "acknowledged_by"),
                ),
                *_list_columns(_Type.TIMESTAMP, "opened_at", "closed_at"),
                *_list_columns(_Type.INTEGER, group_incident_id="group_id"),
            ],
        ),
        "report_outages": _View(
            "outages WHERE NOT drill AND NOT dry_run AND started_at IS NOT NULL",
            [
                *_list_columns(_Type.INTEGER, "incident_id", "number", "gpus"),
                *_list_columns(_Type.TEXT, "node", "pool", "cause", overruled_by="nullif(overruled_by, '')"),
                *_list_columns(
                    _Type.TIMESTAMP, "fault_at", "detected_at", "started_at", "drained_at", "ended_at"
                ),
                *_list_columns(_Type.FLOAT, hours=hours, gpu_hours=f"gpus * {hours}"),
            ],
        ),
        "report_faults": _View(
            "faults",
            [
                *_list_columns(_Type.INTEGER, "incident_id", "number", "gpus"),
                *_list_columns(_Type.TEXT, "node", "pool", "domain", "runbook", "cause"),
                *_list_columns(_Type.BOOLEAN, "kills_jobs"),
                *_list_columns(_Type.TIMESTAMP, "started_at", "detected_at", "ended_at"),
                *_list_columns(_Type.FLOAT, hours=hours),
            ],
        ),
        "report_tasks": _View(
            "tasks WHERE origin <> 'drill'",
            [
                *_list_columns(_Type.INTEGER, "id", "incident_id"),
                *_list_columns(_Type.TEXT, "node", "task", "origin", "stage", "state", "outcome"),
                *_list_columns(_Type.TIMESTAMP, "requested_at", "started_at", "finished_at"),
                *_list_columns(_Type.FLOAT, seconds="finished_at - started_at"),
            ],
        ),
        # The ledgers of an SLO's groups and earlier definitions overlap it, and would be summed twice.
        "report_budget_spend": _View(
            "tallies t JOIN ledgers l ON l.id = t.ledger_id WHERE (l.slo, l.definition) IN "
            f"(SELECT slo, {extract_json('state', 'objective', 'definition')} FROM budgets)",
            [
                *_list_columns(_Type.TEXT, "slo"),
                *_list_columns(_Type.TIMESTAMP, started_at="starts_at", ended_at="ends_at"),
                *_list_columns(
                    _Type.FLOAT, "good", "total", bad="CASE WHEN total > good THEN total - good ELSE 0 END"
                ),
                *_list_columns(
                    _Type.BOOLEAN,
                    is_excluded="EXISTS (SELECT 1 FROM exclusions e WHERE e.slo = l.slo "
                    "AND e.withdrawn_at IS NULL AND e.starts_at < t.ends_at AND e.ends_at > t.starts_at)",
                ),
            ],
        ),
        "report_jobs": _View(
            "job_runs",
            [
                *_list_columns(_Type.INTEGER, "id", "incident_id", "gpus"),
                *_list_columns(_Type.TEXT, "job", "pool", "cause", fault="nullif(fault, '')"),
                *_list_columns(_Type.BOOLEAN, is_final="final"),
                *_list_columns(_Type.TIMESTAMP, "ended_at"),
                *(
                    _Column(f"{name}_gpu_hours", _Type.FLOAT, f'"{name}" / 3600')
                    for name in ("productive", "queue", "restart", "checkpoint", "lost", "other")
                ),
            ],
        ),
    }


def _render_column(column: _Column, for_postgres: bool) -> str:
    value = column.expression or column.name
    if column.type == _Type.TIMESTAMP:
        value = (
            f"to_timestamp({value})"
            if for_postgres
            else f"strftime('%Y-%m-%dT%H:%M:%fZ', {value}, 'unixepoch')"
        )
    if for_postgres:  # replacing a view can change neither the type nor the collation of a column
        value = f"CAST({value} AS {column.type})" + (
            ' COLLATE "default"' if column.type == _Type.TEXT else ""
        )
    return f"{value} AS {column.name}"


def _install_views(connection: Connection, *, as_stubs: bool) -> None:
    """A stub has the view's columns, and reads no table."""
    for_postgres = connection.dialect.name == "postgresql"
    for name, view in _define_views(for_postgres).items():
        columns = (
            [column._replace(expression="NULL") for column in view.columns] if as_stubs else view.columns
        )
        query = f"SELECT {', '.join(_render_column(column, for_postgres) for column in columns)}"
        query += "" if as_stubs else f" FROM {view.source}"
        if for_postgres:  # dropping the view would lose its grants, and fail if a user's view depends on it
            connection.exec_driver_sql(f"CREATE OR REPLACE VIEW {name} AS {query}")
        else:
            connection.exec_driver_sql(f"DROP VIEW IF EXISTS {name}")
            connection.exec_driver_sql(f"CREATE VIEW {name} AS {query}")


def has_all_views(connection: Connection) -> bool:
    return _define_views(for_postgres=False).keys() <= set(inspect(connection).get_view_names())


@contextmanager
def detach_views(connection: Connection) -> Iterator[None]:
    """Free the tables for a migration, and then install the views. Use it within one transaction."""
    _install_views(connection, as_stubs=True)
    yield
    _install_views(connection, as_stubs=False)
