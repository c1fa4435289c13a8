"""Rollouts and their nodes. A writer locks the rollout's row before it changes either."""

from collections.abc import Iterable, Mapping
from typing import Any

from sqlalchemy import func, select

from burnwarden.domain.errors import NotFoundError
from burnwarden.domain.rollouts.model import Rollout, RolloutNode, RolloutNodeState, RolloutState
from burnwarden.store import dialect
from burnwarden.store.codec import Codec
from burnwarden.store.database import Connection
from burnwarden.store.rollout_tables import rollout_nodes, rollouts
from burnwarden.store.undecodable import decode_row, fetch_decodable

CODEC = Codec("rollout", Rollout)
_c, _n = rollouts.c, rollout_nodes.c
_NODE_COLUMNS = ("rollout_id", "node", "position", "state", "incident_id", "detail", "started_at", "ended_at")


def _decode_or_skip(rollout_id: int, data: bytes) -> Rollout | None:
    if (rollout := decode_row(CODEC, rollouts.name, rollout_id, data)) is not None:
        rollout.id = rollout_id
    return rollout


def _build_values(rollout: Rollout) -> dict[str, Any]:
    return {"state": rollout.state, "ended_at": rollout.ended_at, "rollout": CODEC.encode(rollout)}


async def acquire_start_lock(connection: Connection) -> None:
    """Serialize the start of rollouts, so that the second of two with a common node sees the first."""
    await dialect.acquire_lock(connection, "rollouts")


async def insert_rollout(connection: Connection, rollout: Rollout) -> None:
    """Insert `rollout`, and set its `id`."""
    statement = rollouts.insert().values(_build_values(rollout)).returning(_c.id)
    rollout.id = (await connection.execute(statement)).scalar_one()


async def save_rollout(connection: Connection, rollout: Rollout) -> None:
    rollout.revision += 1
    await connection.execute(rollouts.update().where(_c.id == rollout.id).values(_build_values(rollout)))


async def get_rollout(connection: Connection, rollout_id: int, *, lock: bool = False) -> Rollout:
    query = select(_c.rollout).where(_c.id == rollout_id)
    data = await connection.scalar(query.with_for_update() if lock else query)
    if data is None or (rollout := _decode_or_skip(rollout_id, data)) is None:
        raise NotFoundError(f"there is no rollout {rollout_id}; `burnwarden rollout list` lists them")
    return rollout


async def list_unfinished(connection: Connection) -> list[Rollout]:
    query = select(_c.id, _c.rollout).where(_c.ended_at.is_(None)).order_by(_c.id)
    return await fetch_decodable(connection, query, None, _decode_or_skip)


async def list_rollouts(
    connection: Connection, state: RolloutState | None, before: int | None, limit: int
) -> tuple[list[Rollout], int]:
    where = [] if state is None else [_c.state == state]
    total = await connection.scalar(select(func.count()).select_from(rollouts).where(*where))
    query = select(_c.id, _c.rollout).where(*where, *([] if before is None else [_c.id < before]))
    return await fetch_decodable(connection, query.order_by(_c.id.desc()), limit, _decode_or_skip), total or 0


async def save_nodes(connection: Connection, rollout_id: int, nodes: Iterable[RolloutNode]) -> None:
    rows = [
        (rollout_id, n.name, n.position, n.state, n.incident_id, n.detail, n.started_at, n.ended_at)
        for n in nodes
    ]
    await dialect.insert_many(connection, rollout_nodes, _NODE_COLUMNS, rows, replace=True)


async def list_nodes(
    connection: Connection,
    rollout_id: int,
    state: RolloutNodeState | None = None,
    *,
    after: int | None = None,
    limit: int | None = None,
) -> list[RolloutNode]:
    """Return the nodes in the order of the initial plan, from the one after the position `after`."""
    query = select(*(_n[name] for name in _NODE_COLUMNS[1:])).where(_n.rollout_id == rollout_id)
    if state is not None:
        query = query.where(_n.state == state)
    if after is not None:
        query = query.where(_n.position > after)
    return [
        RolloutNode(
            name=name,
            position=position,
            state=RolloutNodeState(node_state),
            incident_id=incident_id,
            detail=detail,
            started_at=started_at,
            ended_at=ended_at,
        )
        for name, position, node_state, incident_id, detail, started_at, ended_at in await connection.execute(
            query.order_by(_n.position).limit(limit)
        )
    ]


async def list_pending_positions(connection: Connection, rollout_id: int) -> dict[str, int]:
    """Return the position of each pending node, by name and in order."""
    query = select(_n.node, _n.position).where(_n.rollout_id == rollout_id)
    query = query.where(_n.state == RolloutNodeState.PENDING).order_by(_n.position)
    return dict((await connection.execute(query)).tuples().all())


async def skip_pending_nodes(connection: Connection, rollout_id: int, detail: str, now: float) -> None:
    statement = rollout_nodes.update().where(
        _n.rollout_id == rollout_id, _n.state == RolloutNodeState.PENDING
    )
    await connection.execute(statement.values(state=RolloutNodeState.SKIPPED, detail=detail, ended_at=now))


async def list_claimed_nodes(connection: Connection) -> Mapping[str, int]:
    """Return the ID of the rollout in which each node is pending or active, by node name."""
    query = select(_n.node, _n.rollout_id).where(_n.ended_at.is_(None))
    return dict((await connection.execute(query)).tuples().all())


async def delete_expired(connection: Connection, before: float) -> int:
    expired_ids = select(_c.id).where(_c.ended_at < before)
    await connection.execute(rollout_nodes.delete().where(_n.rollout_id.in_(expired_ids)))
    return (await connection.execute(rollouts.delete().where(_c.ended_at < before))).rowcount
