"""Upgrades stored documents from released formats to the current format.

A new key with a default needs no upgrade. Any other change to a released key needs an entry in `UPGRADES`.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

CURRENT_FORMAT = 2


class Upgrade(NamedTuple):
    from_format: int
    # Changes the parsed JSON in place. Keys at their default value may be absent. It must be idempotent,
    # because a replica of the first release drops `$format` when it rewrites a document.
    apply: Callable[[dict[str, Any]], None]
    # The paths in `schemas/<from_format>/` that `apply` removes, renames, retypes or gives a new default.
    changed_paths: tuple[str, ...] = ()


def _add_step_prefixes(incident: dict[str, Any]) -> None:
    """Format 1 derived this prefix of step names from the alert, for alerts that matched no runbook."""
    if incident.get("kind") == "alert":
        return
    for alert in incident.get("alerts", {}).values():
        if alert["runbook"] in ("default-page", "default-ticket"):
            name = alert["labels"].get("alertname") or "An unnamed alert"
            alert["step_prefix"] = f"{name[:100]}/"


def _add_notification_causes(incident: dict[str, Any]) -> None:
    """Format 1 tied only a node's and an SLO's pages to the steps that opened them."""
    if incident.get("kind") not in ("alert", "slo"):
        return
    for notification in incident.get("threads", ()):
        if not notification.get("causes") and notification["topic"] == notification["channel"]:
            steps = incident.get("steps", ())
            notification["causes"] = [
                step for step in steps if step.split(":")[-2] == notification["channel"]
            ]


# By `Codec.name`, in ascending order of `from_format`.
UPGRADES: Mapping[str, Sequence[Upgrade]] = {
    "incident": (
        Upgrade(1, _add_step_prefixes),
        Upgrade(1, _add_notification_causes),
    ),
    "action": (),
}
