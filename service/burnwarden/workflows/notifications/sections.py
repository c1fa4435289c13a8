"""The optional sections that a step's `include` adds to a page or a ticket."""

from collections.abc import Awaitable, Callable, Collection, Iterable
from dataclasses import dataclass

from burnwarden.domain.incidents.model import Incident
from burnwarden.domain.notifications.model import Section
from burnwarden.domain.runbooks.model import IncludedSection


@dataclass(frozen=True, slots=True)
class SectionProvider:
    name: IncludedSection
    build_section: Callable[[Incident], Awaitable[Section | None]]  # returns None if there is nothing to show


class SectionRegistry:
    def __init__(self, providers: Iterable[SectionProvider]) -> None:
        """Several providers can have the same name. Their sections appear in the order of `providers`."""
        self._providers = tuple(providers)

    def list_providers(self, names: Collection[IncludedSection]) -> list[SectionProvider]:
        return [provider for provider in self._providers if provider.name in names]
