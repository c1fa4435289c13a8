"""Overrides node labels while a task runs. An annotation stores the originals, to survive a crash."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

import msgspec
from msgspec import Struct

from burnwarden.connectors.kubernetes.client import Client
from burnwarden.connectors.kubernetes.nodes import MANAGER
from burnwarden.connectors.kubernetes.objects import Metadata, Object

OVERRIDES_ANNOTATION = "burnwarden/task-labels"


class _Overrides(Struct):
    run_key: str = ""
    originals: dict[str, str] = {}
    values: dict[str, str] = {}


async def override_labels(client: Client, node: str, run_key: str, labels: Mapping[str, str]) -> None:
    """Set those of `labels` that `node` already has. Idempotent."""
    metadata = (await client.request("GET", _build_node_path(node), Object)).metadata
    leftover = _list_original_labels(metadata)  # of this run, or of one whose cleanup failed
    originals = {key: value for key, value in (metadata.labels | leftover).items() if key in labels}
    if originals or leftover:
        values = {key: labels[key] for key in originals}
        annotation = msgspec.json.encode(_Overrides(run_key, originals, values)).decode()
        await _patch_node(client, metadata, leftover | values, annotation)


async def restore_labels(client: Client, node: str, run_key: str) -> None:
    """Undo the overrides of the run `run_key`, except for labels that have been changed since."""
    node_object = await client.get(_build_node_path(node), Object)
    if node_object and _parse_overrides(node_object.metadata).run_key == run_key:
        await _patch_node(client, node_object.metadata, _list_original_labels(node_object.metadata), None)


def _parse_overrides(metadata: Metadata) -> _Overrides:
    try:
        return msgspec.json.decode(metadata.annotations.get(OVERRIDES_ANNOTATION, "{}"), type=_Overrides)
    except msgspec.DecodeError:
        return _Overrides()


def _list_original_labels(metadata: Metadata) -> dict[str, str]:
    overrides = _parse_overrides(metadata)
    return {
        key: original
        for key, original in overrides.originals.items()
        if metadata.labels.get(key) == overrides.values.get(key)
    }


async def _patch_node(
    client: Client, metadata: Metadata, labels: dict[str, str], annotation: str | None
) -> None:
    patch: dict[str, Any] = {
        "resourceVersion": metadata.resource_version,
        "labels": labels,
        "annotations": {OVERRIDES_ANNOTATION: annotation},
    }
    # A separate field manager, because the cordon's ownership is derived from the fields of `MANAGER`.
    await client.request(
        "PATCH", _build_node_path(metadata.name), Object, {"metadata": patch}, fieldManager=f"{MANAGER}-tasks"
    )


def _build_node_path(node: str) -> str:
    return f"/api/v1/nodes/{quote(node, safe='')}"
