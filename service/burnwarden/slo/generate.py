"""Assembles the rule groups for a catalog."""

from collections.abc import Collection
from typing import Literal, get_args

from burnwarden.slo.burn import build_slo_group, build_trend_group
from burnwarden.slo.gates import build_gate_group
from burnwarden.slo.model import Catalog
from burnwarden.slo.options import SELF_LABEL
from burnwarden.slo.rules import Group
from burnwarden.slo.supplementary_rules import build_self_group, build_training_group
from burnwarden.slo.timing import Timing

Part = Literal["gates", "slos", "self"]
PARTS: tuple[Part, ...] = get_args(Part)


def build_rule_groups(
    catalog: Catalog, timing: Timing, cluster_label: str = "cluster", parts: Collection[str] = PARTS
) -> list[Group]:
    groups = [build_gate_group(cluster_label), build_training_group()] if "gates" in parts else []
    groups += [
        build_slo_group(slo, timing)
        for slo in catalog.slos
        if ("self" if SELF_LABEL in slo.labels else "slos") in parts
    ]
    if "slos" in parts:
        groups += map(build_trend_group, catalog.trends)
    if "self" in parts:
        groups.append(build_self_group())
    return groups
