"""Reads the service's actions through its API."""

from tests.support.waiting import wait_until

UNFINISHED = ("pending", "running")


def list_actions(service, kind=None, state=None):
    """Oldest first."""
    actions = sorted(service.list_items("actions", limit=500), key=lambda action: action["id"])
    return [item for item in actions if kind in (None, item["kind"]) and state in (None, item["state"])]


def wait_for_actions(service, *kinds):
    """Wait until no action of `kinds` is unfinished. Page counts are final after that."""
    kinds = kinds or ("cordon", "page", "ticket", "notify")
    wait_until(
        lambda: (
            not any(
                action["kind"] in kinds and action["state"] in UNFINISHED for action in list_actions(service)
            )
        ),
        description="the outbox to empty",
        interval=0.2,
    )
