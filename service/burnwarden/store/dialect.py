"""The statements that differ between PostgreSQL and SQLite: locks, lists and bulk writes."""

import zlib
from collections.abc import Collection, Mapping, Sequence
from functools import cache
from typing import Any

from sqlalchemy import (
    ARRAY,
    ColumnElement,
    Executable,
    LargeBinary,
    Table,
    Text,
    any_,
    bindparam,
    cast,
    func,
    select,
)
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.ext.asyncio import AsyncConnection

from burnwarden.store.engines import is_postgres
from burnwarden.store.postgres import fetch_rows, format_array_literal


async def execute_prepared(
    connection: AsyncConnection, statement: Executable, parameters: Mapping[str, Any]
) -> Sequence[Any]:
    """Return positional rows. `statement` must be built once, and its types must need no conversion."""
    if is_postgres(connection):
        return await fetch_rows(connection, statement, parameters)
    return (await connection.execute(statement, parameters)).all()


async def acquire_lock(connection: AsyncConnection, name: str) -> None:
    """Hold the lock `name`, across replicas, until this transaction ends."""
    if is_postgres(connection):
        await connection.execute(select(func.pg_advisory_xact_lock(zlib.crc32(name.encode()))))


def build_equality_conditions(values_by_column: Mapping[ColumnElement[Any], object]) -> list[Any]:
    """Return `column = value` for each value that is not None."""
    return [column == value for column, value in values_by_column.items() if value is not None]


def build_in_clause(connection: AsyncConnection, column: Any, values: Collection[Any]) -> ColumnElement[bool]:
    """Build `column IN values`, with the same SQL on PostgreSQL for any number of values."""
    return _build_membership_test(is_postgres(connection), column, None, value=list(values))


def build_in_parameter(for_postgres: bool, column: Any) -> ColumnElement[bool]:
    """Build `column IN :keys`, for a statement that is built once."""
    return _build_membership_test(for_postgres, column, "keys")


def _build_membership_test(
    for_postgres: bool, column: Any, parameter_name: str | None, **bind_options: Any
) -> ColumnElement[bool]:
    condition: ColumnElement[bool] = (
        column == any_(bindparam(parameter_name, type_=ARRAY(column.type), **bind_options))
        if for_postgres
        else column.in_(bindparam(parameter_name, expanding=True, **bind_options))
    )
    return condition


def build_upsert(connection: AsyncConnection, table: Table) -> postgresql.Insert | sqlite.Insert:
    """Build an INSERT that has `on_conflict_do_nothing` and `on_conflict_do_update`."""
    return postgresql.insert(table) if is_postgres(connection) else sqlite.insert(table)


async def insert_many(
    connection: AsyncConnection,
    table: Table,
    column_names: tuple[str, ...],
    rows: Sequence[Sequence[Any]],
    *,
    returning: tuple[str, ...] = (),
    replace: bool = False,
) -> Sequence[Any]:
    """Insert `rows` in one statement. With `replace`, overwrite rows that have the same primary key."""
    if not rows:
        return []
    for_postgres = is_postgres(connection)
    statement = _build_bulk_insert(for_postgres, table, column_names, returning, replace)
    if for_postgres:
        return await execute_prepared(connection, statement, _transpose_rows(table, column_names, rows))
    result = await connection.execute(statement, [dict(zip(column_names, row, strict=True)) for row in rows])
    return result.all() if returning else []


async def update_many(
    connection: AsyncConnection, table: Table, column_names: tuple[str, ...], rows: Sequence[Sequence[Any]]
) -> None:
    """Update `rows` in one statement. The first of `column_names` is the key."""
    if not rows:
        return
    for_postgres = is_postgres(connection)
    if for_postgres and len(rows) > 1:
        await execute_prepared(
            connection,
            _build_bulk_update(True, table, column_names),
            _transpose_rows(table, column_names, rows),
        )
        return
    statement, parameter_names = (
        _build_bulk_update(False, table, column_names),
        [f"new_{name}" for name in column_names],
    )
    values = [dict(zip(parameter_names, row, strict=True)) for row in rows]
    # PostgreSQL caches the plan for a single row, but plans again for each array.
    await (
        execute_prepared(connection, statement, values[0])
        if for_postgres
        else connection.execute(statement, values)
    )


def _transpose_rows(
    table: Table, column_names: tuple[str, ...], rows: Sequence[Sequence[Any]]
) -> dict[str, Any]:
    binary_columns = _get_binary_columns(table)
    return {
        f"new_{name}": column if name in binary_columns else format_array_literal(column)
        for name, column in zip(column_names, zip(*rows, strict=True), strict=True)
    }


@cache
def _get_binary_columns(table: Table) -> set[str]:
    return {column.name for column in table.c if isinstance(column.type, LargeBinary)}


def _build_unnest(table: Table, column_names: tuple[str, ...]) -> Any:
    def build_array_parameter(name: str) -> Any:
        if name in _get_binary_columns(table):
            return bindparam(f"new_{name}", type_=ARRAY(LargeBinary))
        column_type = table.c[name].type
        return cast(
            bindparam(f"new_{name}", type_=Text),
            ARRAY(Text if isinstance(column_type, Text) else column_type),
        )

    return (
        func.unnest(*map(build_array_parameter, column_names))
        .table_valued(*column_names)
        .render_derived(name="new_rows")
    )


@cache
def _build_bulk_insert(
    for_postgres: bool, table: Table, column_names: tuple[str, ...], returning: tuple[str, ...], replace: bool
) -> Executable:
    statement: Any = (
        postgresql.insert(table).from_select(column_names, select(_build_unnest(table, column_names)))
        if for_postgres
        else sqlite.insert(table)
    )
    if replace:
        keys = table.primary_key.columns
        statement = statement.on_conflict_do_update(
            index_elements=keys,
            set_={name: statement.excluded[name] for name in column_names if name not in keys},
        )
    bulk_insert: Executable = (
        statement.returning(*(table.c[name] for name in returning)) if returning else statement
    )
    return bulk_insert


@cache
def _build_bulk_update(uses_arrays: bool, table: Table, column_names: tuple[str, ...]) -> Executable:
    new_values = (
        _build_unnest(table, column_names).c
        if uses_arrays
        else {name: bindparam(f"new_{name}") for name in column_names}
    )
    key, *updated_names = column_names
    return (
        table.update()
        .where(table.c[key] == new_values[key])
        .values({name: new_values[name] for name in updated_names})
    )
