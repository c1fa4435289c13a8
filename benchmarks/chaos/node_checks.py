"""Evaluates the node safety scenarios by the cordons that etcd recorded."""

from collections import Counter

from benchmarks.chaos.node_scenarios import (
    MACHINE_NODE,
    OVERRIDE_NODE,
    RETRY_NODE,
    UNCORDON_NODE,
    VERSION_NODE,
)

RETRIES = "retries past their preconditions"
HARDWARE_FAULTS = "hardware faults forgotten"
UNCORDONS = "uncordons misattributed"
OVERRIDES = "new occurrences overridden"
STALE_COMMANDS = "stale commands obeyed"
_EXPECTED_CORDON_COUNTS = {
    RETRIES: (RETRY_NODE, 0),
    HARDWARE_FAULTS: (MACHINE_NODE, 1),
    UNCORDONS: (UNCORDON_NODE, 2),
    OVERRIDES: (OVERRIDE_NODE, 2),
}


def find_violations(cordoned_nodes, stale_command_status):
    """`cordoned_nodes` has a node's name once for each time that Burnwarden cordoned it."""
    counts = Counter(cordoned_nodes)
    violations = {
        check: [f"{node}: cordoned {counts[node]} times, expected {expected}"] * (counts[node] != expected)
        for check, (node, expected) in _EXPECTED_CORDON_COUNTS.items()
    }
    finding = f"{VERSION_NODE}: a stale release was answered with {stale_command_status}, expected 409"
    return violations | {STALE_COMMANDS: [finding] * (stale_command_status != 409)}
