"""Detects renamed destinations at startup, so that their open notifications are still resolved.

Each configured name is stored with a hash of the endpoint that it addresses. A stored name that is no
longer configured is a previous name of the destination that has the same hash.
"""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from msgspec import Struct

from burnwarden.config.destinations import DestinationSettings, PagerDutySettings
from burnwarden.store import deliveries, notification_actions, outbox
from burnwarden.store.database import Connection
from burnwarden.store.named_documents import NamedDocument


class KnownDestination(Struct, forbid_unknown_fields=True):
    endpoint_hash: str
    is_inferred: bool = False  # from format 1 rows, which store no endpoint


class KnownDestinations(Struct, forbid_unknown_fields=True):
    by_name: dict[str, KnownDestination] = {}


KNOWN_DESTINATIONS = NamedDocument("destinations", KnownDestinations)


class Rename(NamedTuple):
    previous_name: str
    current_name: str
    # An inferred pager may be a different service, so it is also paged as a newly added destination.
    # If it is the same service, it deduplicates those pages by key.
    may_be_new_pager: bool


async def detect_renames(connection: Connection, destinations: Sequence[DestinationSettings]) -> list[Rename]:
    known = await KNOWN_DESTINATIONS.lock(connection)
    if not known.by_name:
        known.by_name = await _infer_from_outbox(connection, destinations)
    known.by_name |= {
        destination.name: KnownDestination(destination.endpoint_hash) for destination in destinations
    }
    await KNOWN_DESTINATIONS.write(connection, known)
    configured_names = {destination.name for destination in destinations}
    by_hash = {
        destination.endpoint_hash: destination
        for destination in sorted(destinations, key=lambda destination: destination.name)
    }
    return [
        Rename(name, current.name, previous.is_inferred and isinstance(current, PagerDutySettings))
        for name, previous in known.by_name.items()
        if name not in configured_names and (current := by_hash.get(previous.endpoint_hash))
    ]


async def _infer_from_outbox(
    connection: Connection, destinations: Sequence[DestinationSettings]
) -> dict[str, KnownDestination]:
    """Matches each removed name in format 1 rows to a configured destination that has no rows."""
    channels_by_name = await notification_actions.list_channels_by_destination(connection)
    unused = [destination for destination in destinations if destination.name not in channels_by_name]
    inferred = {}
    for name in channels_by_name.keys() - {destination.name for destination in destinations}:
        receipt = await deliveries.find_latest_receipt(connection, outbox.get_destination_queue(name))
        candidates = [
            destination for destination in unused if receipt is None or destination.could_have_issued(receipt)
        ]
        if successor := _choose_successor(candidates, channels_by_name[name]):
            inferred[name] = KnownDestination(successor.endpoint_hash, is_inferred=True)
    return inferred


def _choose_successor(
    candidates: Sequence[DestinationSettings], channels: Collection[str]
) -> DestinationSettings | None:
    """The only candidate that handles exactly `channels`, or else the only one that can receive them."""
    exact = [destination for destination in candidates if set(destination.handles) == set(channels)]
    capable = [
        destination
        for destination in candidates
        if not destination.handles or set(destination.handles) >= set(channels)
    ]
    matches = exact or capable
    return matches[0] if len(matches) == 1 else None
