"""Maps the job state names of schedulers and reports to outcomes."""

from burnwarden.domain.errors import InvalidError
from burnwarden.domain.jobs.runs import Outcome, Sign

# outcome, sign, and whether it will run again
_STATES: dict[str, tuple[Outcome, Sign, bool]] = {
    **dict.fromkeys(("SUCCEEDED", "COMPLETED"), ("succeeded", "", False)),
    **dict.fromkeys(("FAILED", "TIMEOUT", "DEADLINE", "SPECIAL_EXIT"), ("failed", "", False)),
    **dict.fromkeys(("NODE_FAIL", "BOOT_FAIL"), ("failed", "node-lost", False)),
    **dict.fromkeys(("CANCELLED", "CANCELED", "REVOKED"), ("cancelled", "", False)),
    # A requeued job is already pending again when Slurm's hooks query it.
    **dict.fromkeys(("REQUEUED", "PENDING"), ("failed", "", True)),
    "OUT_OF_MEMORY": ("failed", "out-of-memory", False),
    "PREEMPTED": ("preempted", "", False),
}


def read_state(text: str) -> tuple[Outcome, Sign, bool]:
    """`sacct` writes `CANCELLED by 1000`, and `CANCELLED+` in a narrow column."""
    state = text.strip().partition(" ")[0].removesuffix("+").upper().replace("-", "_")
    if state not in _STATES:
        valid_states = ", ".join(sorted(_STATES)).lower()
        raise InvalidError(f"state: {text!r} is not how a run ends; use one of {valid_states}")
    return _STATES[state]
