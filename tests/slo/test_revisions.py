"""An upgrade keeps the stored ledgers of the bundled SLOs."""

from tests.slo.promtool import SLOS

RELEASED_DEFINITIONS = {
    "gpu-allocatable": "43b7e1d56654c441",
    "node-readiness": "8a18f774a85e7727",
    "fabric-health": "53e81fbcc4aab99d",
    "thermal-headroom": "1714ddd6e9490f49",
    "job-success": "0f83910384bbc7fe",
    "checkpoint-success": "b7b4740b78776261",
    "queue-wait": "283fb640c665c15a",
    "mfu": "db532860ea83b8d9",
}


def test_bundled_slos_keep_the_ledger_keys_of_release_0_1_0():
    """After a change to a bundled query, update its hash in `burnwarden.slo.revisions`."""
    assert {name: SLOS[name].definition for name in RELEASED_DEFINITIONS} == RELEASED_DEFINITIONS
