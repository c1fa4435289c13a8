"""Recognize an alert that reports an NVIDIA XID.

"XID" also abbreviates a database's transaction ID, and many programs have an `err_code` label. An alert
therefore reports an XID only if it is about a GPU and carries a code.
"""

import re
from collections.abc import Mapping
from itertools import product

XID_LABEL = "__xid__"  # the derived label that matchers can test

_XID_SPELLINGS = tuple(map("".join, product("xX", "iI", "dD")))
_CODE_LABELS = frozenset((*_XID_SPELLINGS, "err_code"))
_GPU_LABELS = frozenset(("gpu", "gpu_id", "gpu_index", "gpu_uuid", "minor_number", "modelName"))
_GPU_NAME = re.compile(r"gpu|nvidia|dcgm|nvrm|nvlink|nvml|cuda", re.IGNORECASE)
_XID_NAME = re.compile(r"(?:Xid|XID|(?<![A-Za-z])xid)(?![a-z])")
_DATABASE_NAME = re.compile(r"^pg|postgres|wraparound|transaction", re.IGNORECASE)
_CODE = re.compile(r"0*([1-9][0-9]{0,2})(?:\.0+)?")


def add_xid_label(labels: Mapping[str, str]) -> Mapping[str, str]:
    """Return `labels`, with `XID_LABEL` set to the code if the alert reports an XID."""
    if _CODE_LABELS.isdisjoint(labels) or XID_LABEL in labels or not (code := find_xid(labels)):
        return labels
    return {**labels, XID_LABEL: code}


def find_xid(labels: Mapping[str, str]) -> str:
    """Return the alert's XID code without leading zeros, or "" if it reports none."""
    alertname = labels.get("alertname", "")
    value = next((labels[name] for name in _XID_SPELLINGS if labels.get(name)), "")
    if not value and "xid" in alertname.lower():
        value = labels.get("err_code", "")
    match = _CODE.fullmatch(value.strip())
    return match[1] if match and _is_about_gpu(alertname, labels) else ""


def has_xid_name(alertname: str) -> bool:
    """Return whether `alertname` has the word XID, and does not mean a transaction ID by it."""
    return bool(_XID_NAME.search(alertname)) and not _DATABASE_NAME.search(alertname)


def _is_about_gpu(alertname: str, labels: Mapping[str, str]) -> bool:
    return bool(
        _GPU_NAME.search(alertname)
        or has_xid_name(alertname)
        or not _GPU_LABELS.isdisjoint(labels)
        or (labels.get("UUID") or labels.get("uuid", "")).startswith(("GPU-", "MIG-"))
        or labels.get("device", "").startswith("nvidia")
    )
