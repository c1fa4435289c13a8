"""The alerts that `alertmanager` destinations must keep re-sending."""

from collections.abc import Collection

from sqlalchemy import RowMapping, case, exists, select

from burnwarden.domain.notifications.forwarded_alerts import AlertContent, ForwardedAlert
from burnwarden.store import dialect
from burnwarden.store.codec import Codec
from burnwarden.store.database import Connection
from burnwarden.store.tables import actions, forwarded_alerts, incidents
from burnwarden.store.undecodable import decode_row

CODEC = Codec("forwarded_alert", AlertContent)
_c = forwarded_alerts.c


async def get_alert(connection: Connection, names: Collection[str], key: str) -> ForwardedAlert | None:
    """`names`, here and below, are one destination's current and previous names."""
    query = select(forwarded_alerts).where(_c.destination.in_(names), _c.key == key)
    row = (await connection.execute(query)).mappings().first()
    return None if row is None else _build_alert(row, CODEC.decode(row["content"]))


async def list_alerts(connection: Connection, names: Collection[str]) -> list[ForwardedAlert]:
    """Omit the undecodable rows, so that the other alerts are still re-sent."""
    rows = await connection.execute(select(forwarded_alerts).where(_c.destination.in_(names)))
    return [
        _build_alert(row, content)
        for row in rows.mappings()
        if (content := decode_row(CODEC, forwarded_alerts.name, row["key"], row["content"])) is not None
    ]


async def save_alert(connection: Connection, alert: ForwardedAlert) -> None:
    row = (
        *(alert.destination, alert.key, alert.incident_id),
        *(alert.starts_at, alert.min_ends_at, alert.ends_at, CODEC.encode(alert.content)),
    )
    await dialect.insert_many(connection, forwarded_alerts, tuple(_c.keys()), [row], replace=True)


async def end_alerts_of_closed_incidents(
    connection: Connection, names: Collection[str], now: float, min_duration: float
) -> None:
    """A `keep_open` notification gets no resolution, and Alertmanager has no way to close one manually."""
    is_open = exists().where(incidents.c.id == _c.incident_id, incidents.c.closed_at.is_(None))
    has_work = exists().where(
        actions.c.incident_id == _c.incident_id, actions.c.state.in_(("new", "pending", "running"))
    )
    earliest_end = _c.starts_at + min_duration
    await connection.execute(
        forwarded_alerts.update()
        .where(_c.destination.in_(names), _c.ends_at.is_(None), ~is_open, ~has_work)
        .values(ends_at=case((earliest_end > now, earliest_end), else_=now))
    )


async def delete_ended(connection: Connection, names: Collection[str], before: float) -> None:
    await connection.execute(forwarded_alerts.delete().where(_c.destination.in_(names), _c.ends_at < before))


def _build_alert(row: RowMapping, content: AlertContent) -> ForwardedAlert:
    return ForwardedAlert(**{**row, "content": content})
