"""Revisions of the bundled SLOs' queries that continue an earlier release's ledger.

A ledger is keyed by a hash of its SLO's queries. A revision that measures the same quantity keeps the earlier
key, because a recount would lose the history that is older than Prometheus's retention.
"""

_RELEASED_HASHES = {
    "7a7fcb8bc54d8791": "43b7e1d56654c441",  # gpu-allocatable
    "8fb63c856474bd22": "53e81fbcc4aab99d",  # fabric-health
    "14556f1201a15835": "1714ddd6e9490f49",  # thermal-headroom
}


def resolve_definition(query_hash: str) -> str:
    """The ledger key of an SLO whose queries hash to `query_hash`."""
    return _RELEASED_HASHES.get(query_hash, query_hash)
