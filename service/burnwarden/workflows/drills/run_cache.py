"""Each replica's cache of drill runs, used to serve their series and to recognise their alerts."""

import asyncio
from contextlib import suppress

from burnwarden.domain.drills.runs import Run
from burnwarden.domain.errors import UnavailableError
from burnwarden.domain.incidents.context import DrillRun
from burnwarden.store import drills
from burnwarden.store.database import Database

_MAX_CACHED_RUNS = 1000  # a late alert of one of these runs is still recognised as a drill alert
_RECENTLY_ENDED_SECONDS = 60.0  # longer than any webhook takes to commit


class RunCache:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._load_lock = asyncio.Lock()
        self._max_run_id = 0
        self._recently_ended: list[Run] = []
        self.running: dict[int, Run] = {}
        self.by_label: dict[str, DrillRun] = {}

    async def load(self) -> None:
        """Load everything that was committed before this call."""
        async with self._load_lock:
            async with self._db.read() as connection:
                changed = await drills.list_runs_after(
                    connection, self._max_run_id, list(self.running), _MAX_CACHED_RUNS
                )
            self.running = {run.id: run for run in changed if run.ended_at is None}
            for run in sorted(changed, key=lambda run: run.id):
                self._max_run_id = max(self._max_run_id, run.id)
                self.by_label.update(run.to_drill_contexts())
                if run.ended_at is not None:
                    self._recently_ended.append(run)
            for label in list(self.by_label)[: -2 * _MAX_CACHED_RUNS]:
                del self.by_label[label]

    async def load_if_possible(self) -> None:
        with suppress(UnavailableError, TimeoutError):
            async with asyncio.timeout(2):
                await self.load()

    def list_recently_ended(self, now: float) -> list[Run]:
        self._recently_ended = [
            run for run in self._recently_ended if now - (run.ended_at or 0) < _RECENTLY_ENDED_SECONDS
        ]
        return self._recently_ended
