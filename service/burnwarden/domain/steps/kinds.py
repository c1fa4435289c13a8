"""The names of the step kinds, and the key that identifies one step of one alert group."""

from collections.abc import Iterable
from enum import StrEnum
from functools import lru_cache

from msgspec import Struct


class StepKind(StrEnum):
    """The values of `do` in a runbook step. `registry.py` maps each one to its definition."""

    CORDON = "cordon"
    DRAIN = "drain"
    REPAIR = "repair"
    PAGE = "page"
    TICKET = "ticket"
    NOTIFY = "notify"
    FREEZE = "freeze"


NOTIFICATION_STEP_KINDS = frozenset((StepKind.PAGE, StepKind.TICKET, StepKind.NOTIFY))
# These act on the alert's node. They run again when the node is cordoned again.
NODE_STEP_KINDS = frozenset((StepKind.CORDON, StepKind.DRAIN, StepKind.REPAIR))


class StepKey(Struct, frozen=True, gc=False):
    """Stored as `GROUP:KIND:ORDINAL`, which is also the `--ask` name of the step's approval."""

    group: str  # see `AlertRecord.group`
    kind: StepKind
    ordinal: int  # counted within `kind` from 1, so that editing a runbook repeats few completed steps

    def encode(self) -> str:
        return f"{self.group}:{self.kind}:{self.ordinal}"


def decode_step_keys(names: Iterable[str]) -> list[StepKey]:
    """Decode the step keys among `names`. Other names, such as those of escalations, are omitted."""
    return [key for name in names if (key := _decode_step_key(name))]


@lru_cache(maxsize=4096)
def _decode_step_key(name: str) -> StepKey | None:
    match name.rsplit(":", 2):
        case [group, kind, ordinal] if kind in StepKind and ordinal.isdecimal():
            return StepKey(group, StepKind(kind), int(ordinal))
        case _:
            return None
