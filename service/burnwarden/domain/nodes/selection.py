"""Resolves the host list or the label selector of a command to node names."""

from collections.abc import Mapping

from burnwarden.domain.errors import InvalidError, NotFoundError, RejectedError, UnavailableError
from burnwarden.domain.hostlists import parse_hostlist
from burnwarden.domain.incidents.nodes import NO_CLUSTER
from burnwarden.domain.nodes.fleet import Fleet, Node


def has_labels(node: Node, labels: Mapping[str, str]) -> bool:
    return all(node.labels.get(name) == value for name, value in labels.items())


def require_loaded_fleet(fleet: Fleet | None) -> Fleet:
    if fleet is None:
        raise RejectedError(NO_CLUSTER)
    if not fleet.loaded:
        raise UnavailableError("the nodes have not been listed yet")
    return fleet


def select_node_names(fleet: Fleet, hostlist: str, labels: Mapping[str, str]) -> list[str]:
    """Return the nodes of `hostlist`, or the GPU nodes that have all `labels`. Exactly one must be given.

    An alias is replaced by its node's name. A name that identifies no single node is returned unchanged.
    """
    names = parse_hostlist(hostlist)
    if bool(names) == bool(labels):
        raise InvalidError("select nodes with either a host list or labels")
    if labels:
        if names := sorted(name for name in fleet.eligible if has_labels(fleet.nodes[name], labels)):
            return names
        selector = ", ".join(f"{name}={value}" for name, value in labels.items())
        raise NotFoundError(f"no GPU node has the labels {selector}")
    resolved_names = (
        candidates[0] if len(candidates := fleet.find_candidates(name)) == 1 else name for name in names
    )
    return list(dict.fromkeys(resolved_names))
