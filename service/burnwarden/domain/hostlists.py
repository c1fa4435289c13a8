"""Slurm's host list notation, such as `gpu-[001-040],gpu-077`."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import groupby

from burnwarden.domain.errors import InvalidError

MAX_HOSTS = 10_000
_MAX_NAME_LENGTH = 253
_RANGES = re.compile(r"\[(\d{1,9}(?:-\d{1,9})?(?:,\d{1,9}(?:-\d{1,9})?)*+)\]", re.ASCII)
_MAX_RANGES_PER_NAME = 8
_LAST_NUMBER = re.compile(r"(.*?)(\d{1,9})(\D*)", re.ASCII)
_HOSTS = re.compile(r"(?:[^,\[]|\[[^\]]*\])+")


def expand_hostlist(hostlist: str) -> Iterator[str]:
    """`gpu[01-02,7],login` is gpu01, gpu02, gpu7 and login."""
    for pattern in _HOSTS.findall(hostlist):
        prefix, bracket, rest = pattern.partition("[")
        if not bracket:
            yield pattern
            continue
        ranges, _, suffix = rest.partition("]")
        for number_range in ranges.split(","):
            first, _, last = number_range.partition("-")
            for number in range(int(first), int(last or first) + 1):
                yield from expand_hostlist(f"{prefix}{number:0{len(first)}}{suffix}")


def parse_hostlist(hostlist: str) -> list[str]:
    """Expand a user's host list, in order and without duplicates. White space also separates hosts.

    Raise `InvalidError` if it is malformed or has more than `MAX_HOSTS` names.
    """
    hostlist = ",".join(hostlist.replace(",", " ").split())
    without_ranges = _RANGES.sub("\0", hostlist)
    if "[" in without_ranges or "]" in without_ranges or not hostlist.isprintable():
        raise InvalidError(f"{hostlist[:100]!r} is not a host list such as gpu-[001-040],gpu-077")
    if any(name.count("\0") > _MAX_RANGES_PER_NAME for name in without_ranges.split(",")):
        raise InvalidError(f"a name in a host list may have at most {_MAX_RANGES_PER_NAME} ranges")
    for number_range in ",".join(_RANGES.findall(hostlist)).split(","):
        first, _, last = number_range.partition("-")
        if last and int(last) < int(first):
            raise InvalidError(f"the range {number_range} in the host list ends before it starts")
    names: list[str] = []
    for name in expand_hostlist(hostlist):
        if len(names) == MAX_HOSTS or len(name) > _MAX_NAME_LENGTH:
            raise InvalidError(
                f"a host list may have at most {MAX_HOSTS:,} names, of up to {_MAX_NAME_LENGTH} characters"
            )
        names.append(name)
    return list(dict.fromkeys(names))


def format_hostlist(names: Iterable[str]) -> str:
    """Return a short host list that expands to `names`."""
    patterns: list[str] = []
    numbers_by_shape: dict[tuple[str, str, int], list[int]] = defaultdict(list)
    for name in set(names):
        if match := _LAST_NUMBER.fullmatch(name):
            numbers_by_shape[match[1], match[3], len(match[2])].append(int(match[2]))
        else:
            patterns.append(name)
    for (prefix, suffix, width), numbers in numbers_by_shape.items():
        ranges = []
        for _, run in groupby(enumerate(sorted(numbers)), lambda pair: pair[1] - pair[0]):
            first, *rest = (f"{number:0{width}}" for _, number in run)
            ranges.append(f"{first}-{rest[-1]}" if rest else first)
        joined = ",".join(ranges)
        patterns.append(f"{prefix}[{joined}]{suffix}" if len(numbers) > 1 else f"{prefix}{joined}{suffix}")
    return ",".join(sorted(patterns))
