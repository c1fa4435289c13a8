"""The queues of actions. A worker leases a row, and only the latest claim may store its result."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from operator import attrgetter
from typing import Any, Literal, NamedTuple

from sqlalchemy import func, select, text

from burnwarden.domain.errors import RejectedError
from burnwarden.domain.incidents.model import Action
from burnwarden.domain.steps.cordon import HEALTH_QUEUE, NODE_QUEUE
from burnwarden.domain.steps.drain import DRAIN_QUEUE
from burnwarden.domain.steps.freeze import FREEZE_QUEUE
from burnwarden.domain.steps.registry import QUEUES_BY_ACTION_KIND
from burnwarden.domain.steps.repair import TASK_QUEUE
from burnwarden.store import dialect
from burnwarden.store.claim_query import build_claim_query
from burnwarden.store.codec import Codec
from burnwarden.store.database import Connection
from burnwarden.store.engines import is_postgres
from burnwarden.store.tables import UNFINISHED, actions
from burnwarden.store.undecodable import decode_row

# A notification is `new` until it is partitioned into `pending` or `folded` (aggregated into a storm).
State = Literal["new", "pending", "running", "done", "skipped", "folded", "failed"]
NODE, DRAIN, HEALTH, FREEZE, TASK = NODE_QUEUE, DRAIN_QUEUE, HEALTH_QUEUE, FREEZE_QUEUE, TASK_QUEUE
_COLUMNS = (
    *("incident_id", "lane", "kind", "topic", "state"),
    *("created_at", "due_at", "finished_at", "result", "action"),
)
CODEC = Codec("action", Action)
_c = actions.c
_UNFINISHED = text(f"actions.{UNFINISHED}")
FAILED = text("actions.state = 'failed'")


class ActionRecord(NamedTuple):
    id: int
    incident_id: int
    action: Action
    created_at: float
    claims: int
    failures: int
    failing_since: float | None


class ActionUpdate(NamedTuple):
    id: int
    state: State
    due_at: float
    finished_at: float | None
    failures: int
    failing_since: float | None
    result: str


_ROW_COLUMNS = ("id", "incident_id", "action", "created_at", "claims", "failures", "failing_since")
_RECORD_SELECTION = tuple(_c[name] for name in _ROW_COLUMNS)
_UPDATE_COLUMNS = ("id", "state", "due_at", "finished_at", "failures", "failing_since", "result")


def decode_or_skip(action_id: int, data: bytes) -> Action | None:
    return decode_row(CODEC, actions.name, action_id, data)


def _decode_records(rows: Iterable[Any]) -> list[ActionRecord]:
    """Return the decodable rows, in id order."""
    records = [
        ActionRecord(action_id, incident_id, action, *rest)
        for action_id, incident_id, data, *rest in rows
        if (action := decode_or_skip(action_id, data)) is not None
    ]
    return sorted(records, key=attrgetter("id"))


def get_destination_queue(destination: str) -> str:
    return f"to/{destination}"


async def enqueue_actions(
    connection: Connection, planned_actions: Iterable[tuple[int, Action]], now: float
) -> set[str]:
    """Insert each (incident id, action) pair, and return the queues that received work."""
    rows, queues = [], set()
    for incident_id, action in planned_actions:
        queue = (
            get_destination_queue(action.destination)
            if action.destination
            else QUEUES_BY_ACTION_KIND.get(action.kind, "")
        )
        state, finished_at = (
            ("skipped", now) if action.skipped else ("new" if action.destination else "pending", None)
        )
        if finished_at is None:
            queues.add(queue)
        rows.append(
            (
                incident_id,
                queue,
                action.kind,
                action.topic,
                state,
                now,
                now,
                finished_at,
                action.skipped,
                CODEC.encode(action),
            )
        )
    await dialect.insert_many(connection, actions, _COLUMNS, rows)
    return queues


async def reschedule_now(
    connection: Connection,
    incident_ids: Collection[int],
    now: float,
    queues: Collection[str] = (DRAIN, HEALTH, TASK),
) -> None:
    """Make the pending actions in `queues` of `incident_ids` due at `now`."""
    pending_ids = select(_c.id).where(
        dialect.build_in_clause(connection, _c.incident_id, incident_ids),
        _c.state == "pending",
        _c.lane.in_(queues),
    )
    await connection.execute(
        actions.update().where(_c.id.in_(pending_ids.with_for_update(skip_locked=True))).values(due_at=now)
    )


async def claim_actions(
    connection: Connection, queue: str, now: float, lease_seconds: float, limit: int
) -> list[ActionRecord]:
    """Lease up to `limit` due actions, including those whose lease has expired."""
    parameters = {"in_lane": queue, "now": now, "until": now + lease_seconds, "row_limit": limit}
    # In a burst, finishing the first repairs before starting the last ones returns nodes sooner.
    statement = build_claim_query(is_postgres(connection), _ROW_COLUMNS, by_incident=queue == TASK)
    return _decode_records(await dialect.execute_prepared(connection, statement, parameters))


async def lock_leased(connection: Connection, rows: Sequence[ActionRecord]) -> set[tuple[int, int]]:
    """Lock `rows`, and return the id and current claim count of each that is still running."""
    query = select(_c.id, _c.claims).where(
        dialect.build_in_clause(connection, _c.id, [row.id for row in rows]), _c.state == "running"
    )
    return {(row.id, row.claims) for row in await connection.execute(query.order_by(_c.id).with_for_update())}


async def apply_updates(connection: Connection, updates: Sequence[ActionUpdate]) -> None:
    await dialect.update_many(connection, actions, _UPDATE_COLUMNS, updates)


async def list_unpartitioned(connection: Connection, queue: str, limit: int) -> list[ActionRecord]:
    query = (
        select(*_RECORD_SELECTION)
        .where(_UNFINISHED, _c.lane == queue, _c.state == "new")
        .order_by(_c.id)
        .limit(limit)
    )
    return _decode_records((await connection.execute(query)).all())


async def set_state(
    connection: Connection,
    ids: Collection[int],
    state: State,
    *,
    now: float | None = None,
    result: str = "",
    folded_into: int | None = None,
) -> None:
    """Set the state of actions that no worker has leased. If `now` is set, they are also finished."""
    if ids:
        values = {"state": state, "finished_at": now, "result": result, "folded_into": folded_into}
        await connection.execute(
            actions.update().where(dialect.build_in_clause(connection, _c.id, ids)).values(values)
        )


async def lock_action(connection: Connection, action_id: int) -> tuple[ActionRecord, State] | None:
    row = (
        await connection.execute(
            select(*_RECORD_SELECTION, _c.state).where(_c.id == action_id).with_for_update()
        )
    ).first()
    if row is None:
        return None
    if not (records := _decode_records([row[:-1]])):
        raise RejectedError(
            f"action {action_id} cannot be decoded; repair it as docs/data-model.md describes"
        )
    return records[0], row[-1]


async def fail_unfinished(connection: Connection, action_id: int, result: str, now: float) -> None:
    values = {"state": "failed", "finished_at": now, "result": result.replace("\0", "")[:2000]}
    await connection.execute(actions.update().where(_c.id == action_id, _UNFINISHED).values(values))


async def list_undelivered(connection: Connection, queue: str, limit: int) -> list[ActionRecord]:
    query = select(*_RECORD_SELECTION).where(_c.lane == queue).order_by(_c.id.desc()).limit(limit)
    return _decode_records(
        [*await connection.execute(query.where(_UNFINISHED)), *await connection.execute(query.where(FAILED))]
    )


async def abandon_other_queues(
    connection: Connection, queues: Collection[str], before: float, now: float
) -> Counter[str]:
    """Fail actions due before `before` that are outside `queues`, and return their count by queue."""
    failed_queues = await connection.scalars(
        actions.update()
        .where(_UNFINISHED, _c.lane.not_in(queues), _c.due_at < before)
        .values(state="failed", finished_at=now, result="its destination or cluster is no longer configured")
        .returning(_c.lane)
    )
    return Counter(failed_queues)


async def measure_backlog(connection: Connection, now: float) -> tuple[int, float]:
    """Return the failed action count, and the age in seconds of the oldest overdue or retrying action."""
    failed_count = await connection.scalar(select(func.count()).select_from(actions).where(FAILED))
    oldest_time = await connection.scalar(
        select(func.min(func.coalesce(_c.failing_since, _c.due_at))).where(_UNFINISHED)
    )
    return failed_count or 0, max(0.0, now - (oldest_time or now))


async def supersede_action(connection: Connection, action_id: int, reason: str) -> None:
    await connection.execute(
        actions.update().where(_c.id == action_id).values(state="skipped", result=reason + ": " + _c.result)
    )
