"""Publish the frozen scopes to the ConfigMap that the admission policy reads."""

import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TYPE_CHECKING

import structlog

from burnwarden.connectors.errors import ConflictError, ConnectorError
from burnwarden.domain.budgets.freezes import LABEL_VALUE, describe_freeze
from burnwarden.domain.units import format_timestamp
from burnwarden.workflows.budgets.cache import PolicyCache

if TYPE_CHECKING:
    from burnwarden.connectors.kubernetes.freeze import FreezeMap

_ESCALATION_DELAY_SECONDS = 60.0
_MAX_MESSAGE_LENGTH = 1000
# A scope's key cannot start with an underscore, because it is a label value.
_ALLOWED_CHANGES_PREFIX = "_changes."
log = structlog.get_logger()


class FreezePublisher:
    """Runs on every replica. `report_error` receives the error message, and "" once publishing succeeds."""

    def __init__(
        self, cache: PolicyCache, freeze_map: FreezeMap, report_error: Callable[[str], Awaitable[None]]
    ) -> None:
        self._cache, self._map, self._report_error = cache, freeze_map, report_error
        self._expected_messages: dict[str, str] = {}
        self._failing_since: float | None = None
        self._has_published_freeze = False  # as far as this replica knows
        self._reported_error: str | None = None
        self.published = False

    @property
    def is_outdated(self) -> bool:
        return self._build_messages() != self._expected_messages

    async def publish(self) -> None:
        """Raise `ConnectorError` only if a freeze or thaw is pending, since the policy is optional."""
        self._expected_messages = self._build_messages()
        try:
            self.published = await self._write_config_map()
        except ConnectorError as error:
            self.published = False
            if self._failing_since is None:
                self._failing_since = time.monotonic()
                log.warning("cannot publish freezes to the cluster", error=str(error))
            if self._expected_messages or self._has_published_freeze:
                if time.monotonic() - self._failing_since >= _ESCALATION_DELAY_SECONDS:
                    await self._report_if_changed(str(error))
                raise
            await self._report_if_changed("")
        else:
            self._failing_since, self._has_published_freeze = None, bool(self._expected_messages)
            await self._report_if_changed("")

    async def _write_config_map(self) -> bool:
        while True:
            with suppress(ConflictError):  # another replica wrote first, possibly from older data
                return await self._map.publish(self._reload_messages)

    async def _report_if_changed(self, error_message: str) -> None:
        if self._reported_error is None or bool(error_message) != bool(self._reported_error):
            await self._report_error(error_message)
            self._reported_error = error_message

    async def _reload_messages(self) -> dict[str, str]:
        await self._cache.load()
        self._expected_messages = self._build_messages()
        return self._expected_messages

    def _build_messages(self) -> dict[str, str]:
        messages = {}
        for scope in {freeze.scope for freeze in self._cache.freezes}:
            blocking = self._cache.get_decision(scope).blocking
            if blocking and LABEL_VALUE.fullmatch(scope):
                text = "; ".join(
                    f"since {format_timestamp(f.started_at)}, {describe_freeze(f)}" for f in blocking
                )
                # The API server drops a message that has a line break, or is long.
                printable = "".join(c if c.isprintable() else " " for c in text)
                messages[scope] = printable[:_MAX_MESSAGE_LENGTH]
                if allowed_changes := self._cache.list_allowed_changes(scope):
                    messages[_ALLOWED_CHANGES_PREFIX + scope] = "\n".join(allowed_changes)
        return messages
