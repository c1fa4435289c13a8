"""Keeps one executor for each configured task, and follows reloads of the settings."""

from collections.abc import Callable, Iterable

from burnwarden.config.tasks import TaskSettings, parse_recovery_settings
from burnwarden.connectors.backend import Backend
from burnwarden.connectors.executors.base import TaskExecutor

type ExecutorFactory = Callable[[TaskSettings, Backend | None], TaskExecutor]


class ExecutorCache:
    def __init__(
        self,
        backend: Backend | None,
        get_settings: Callable[[], Iterable[TaskSettings]],
        create_executor: ExecutorFactory,
    ) -> None:
        self._backend = backend
        self._get_settings = get_settings
        self._create_executor = create_executor
        # A replaced executor stays open, because it may still be following a task.
        self._executors: list[tuple[TaskSettings, TaskExecutor]] = []

    def get_executor(self, name: str, recovery_settings: str = "") -> TaskExecutor | None:
        """Return None if no task has this `name` and `recovery_settings` is empty.

        With the `recovery_settings` of a started run, the executor can follow and clean up that run even if
        the task has since been changed or removed. Such an executor must start no run.
        """
        settings = next((task for task in self._get_settings() if task.name == name), None)
        if recovery_settings and not (
            settings and settings.definition.recovery_settings == recovery_settings
        ):
            settings = parse_recovery_settings(recovery_settings)
        if settings is None:
            return None
        for cached_settings, executor in self._executors:
            if cached_settings == settings:
                return executor
        self._executors.append((settings, self._create_executor(settings, self._backend)))
        return self._executors[-1][1]

    async def close(self) -> None:
        for _, executor in self._executors:
            await executor.close()
