"""Expands the GPU signal variables of an SLO's query, such as `$gpu_temperature`, into PromQL."""

import re

from burnwarden.domain.gpu_signals import MIN_SENTINEL_VALUE, VARIABLE_PATTERN, resolve_variable
from burnwarden.domain.promql import STRING

_VARIABLE = re.compile(
    rf"{STRING}|\bincreased\((?P<counter>{VARIABLE_PATTERN}) ?, ?(?P<window>\w+)\)"
    rf"|(?P<gauge>{VARIABLE_PATTERN})"
)


def expand_gpu_variables(query: str) -> str:
    """Expand each variable to one series per GPU. `query` must be the result of `to_single_line`.

    `increased($gpu_NAME, WINDOW)` selects the GPUs on which one of the signal's counters grew in WINDOW.
    Raises ValueError for an unknown signal.
    """

    def expand_match(match: re.Match[str]) -> str:
        if match["gauge"]:
            return _reduce_to_gpu(resolve_variable(match["gauge"]).select_readings())
        if not match["counter"]:
            return match[0]

        def select_increase(selector: str) -> str:
            samples = f"{selector}[{match['window']}]"
            return f"(increase({samples}) > 0 unless max_over_time({samples}) >= {MIN_SENTINEL_VALUE})"

        return _reduce_to_gpu(resolve_variable(match["counter"]).select_series(transform=select_increase))

    return _VARIABLE.sub(expand_match, query)


def _reduce_to_gpu(expr: str) -> str:
    # dcgm-exporter 4.8.3 renamed `Hostname`, and a GPU that two versions publish must count once.
    relabeled = f'label_replace({expr}, "hostname", "$1", "Hostname", "(.+)")'
    return f"max by (node, hostname, UUID, gpu) ({relabeled})"
