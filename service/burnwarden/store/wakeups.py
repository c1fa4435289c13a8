"""Carries wake-ups between replicas over one PostgreSQL connection. A lost wake-up only delays work.

A direct connection uses LISTEN and NOTIFY. A pooled connection cannot listen, so it polls counters.
"""

import asyncio
from collections.abc import Callable, Collection
from contextlib import suppress

from burnwarden.store.postgres import DRIVER_ERRORS, PostgresConnector, WakeupConnection

_PING_INTERVAL_SECONDS = 5
_POLL_INTERVAL_SECONDS = 0.1
_BATCH_DELAY_SECONDS = 0.02
_RECONNECT_DELAY_SECONDS = 0.5


class Wakeups:
    """Calls `on_wakeup` with each channel that another replica sends, or with None for all channels."""

    def __init__(self, connector: PostgresConnector, on_wakeup: Callable[[str | None], None]) -> None:
        self._connector = connector
        self._on_wakeup = on_wakeup
        self._unsent_channels: set[str] = set()
        self._has_work = asyncio.Event()

    def send(self, channels: Collection[str]) -> None:
        self._unsent_channels.update(channels)
        self._has_work.set()

    async def run(self) -> None:
        while True:
            with suppress(*DRIVER_ERRORS):
                connection = WakeupConnection(await self._connector.connect())
                try:
                    if not connection.can_listen:
                        await self._relay_by_polling(connection)
                    else:
                        await self._relay_by_listening(connection)
                finally:
                    connection.close()
            await asyncio.sleep(_RECONNECT_DELAY_SECONDS)

    async def _relay_by_listening(self, connection: WakeupConnection) -> None:
        await connection.listen(self._on_wakeup, self._has_work.set)
        self._on_wakeup(None)  # wake-ups were missed while disconnected
        while True:
            channels = await self._collect_channels(_PING_INTERVAL_SECONDS)
            await connection.notify(channels)

    async def _relay_by_polling(self, connection: WakeupConnection) -> None:
        expected_versions = await connection.read_versions()
        self._on_wakeup(None)  # wake-ups were missed while disconnected
        while True:
            if channels := await self._collect_channels(_POLL_INTERVAL_SECONDS):
                await connection.increment_versions(channels)
            versions = await connection.read_versions()
            for channel, version in versions.items():
                if version != expected_versions.get(channel, 0) + (channel in channels):
                    self._on_wakeup(channel)
            expected_versions = versions

    async def _collect_channels(self, timeout_seconds: float) -> list[str]:
        """Return the channels to send, or an empty list after `timeout_seconds`."""
        timer = asyncio.get_running_loop().call_later(timeout_seconds, self._has_work.set)
        await self._has_work.wait()
        timer.cancel()
        # A storm's wake-ups share one statement, and this replica starts its own work first.
        await asyncio.sleep(_BATCH_DELAY_SECONDS)
        self._has_work.clear()
        channels, self._unsent_channels = list(self._unsent_channels), set()
        return channels
