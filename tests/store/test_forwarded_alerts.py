"""The stored alerts of an `alertmanager` destination."""

from burnwarden.domain.notifications.forwarded_alerts import AlertContent, ForwardedAlert
from burnwarden.store import forwarded_alerts, tables, undecodable


async def test_undecodable_alert_is_reported_and_does_not_hide_the_others(db):
    content = AlertContent(labels={"alertname": "DiskFull"})
    intact, corrupt = (
        ForwardedAlert(destination="am", key=key, incident_id=1, starts_at=1, min_ends_at=1, content=content)
        for key in ("intact", "corrupt")
    )

    async def corrupt_and_list(connection):
        for alert in (intact, corrupt):
            await forwarded_alerts.save_alert(connection, alert)
        await connection.execute(
            tables.forwarded_alerts.update().filter_by(key="corrupt").values(content=b"[")
        )
        undecodable.collect_rows()

        assert await forwarded_alerts.list_alerts(connection, ["am"]) == [intact]
        (row_key,) = undecodable.collect_rows()
        assert row_key == ("forwarded_alerts", "corrupt")
        assert (await undecodable.check_row(connection, row_key)).is_active

    await db.write(corrupt_and_list)
