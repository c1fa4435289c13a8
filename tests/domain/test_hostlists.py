"""Host lists as users type them."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from burnwarden.domain.errors import InvalidError
from burnwarden.domain.hostlists import MAX_HOSTS, format_hostlist, parse_hostlist


@pytest.mark.parametrize(
    ("hostlist", "expected"),
    [
        ("gpu-[001-003],gpu-077", ["gpu-001", "gpu-002", "gpu-003", "gpu-077"]),
        ("b, a,b,", ["b", "a"]),
        ("a\r\nb\tc[1, 3]\n", ["a", "b", "c1", "c3"]),
        ("r[1-2]n[9-10]", ["r1n9", "r1n10", "r2n9", "r2n10"]),
        (" ", []),
    ],
)
def test_a_host_list_expands_in_order_without_duplicates(hostlist, expected):
    assert parse_hostlist(hostlist) == expected


@pytest.mark.parametrize(
    ("hostlist", "message"),
    [
        *(
            (text, "is not a host list")
            for text in ("a[1-", "a1]", "a[]", "a[x]", "a[[1]]", "a[1-2-3]", "a\0")
        ),
        ("a[5-1]", "ends before it starts"),
        ("a[0-999999999]b[0-999999999]", "at most 10,000 names"),
        (f"a[0-{MAX_HOSTS}]", "at most 10,000 names"),
        ("a" * 254, "253 characters"),
        ("a[1]" * 2000, "at most 8 ranges"),
    ],
    ids=lambda value: value[:30],
)
def test_a_malformed_or_oversized_host_list_is_rejected_with_its_cause(hostlist, message):
    with pytest.raises(InvalidError, match=message):
        parse_hostlist(hostlist)


def test_names_are_formatted_as_ranges():
    assert format_hostlist(["gpu-003", "gpu-001", "login", "gpu-002", "gpu-077"]) == "gpu-[001-003,077],login"


@given(st.sets(st.text("ab019-.", min_size=1, max_size=12), max_size=30))
def test_a_formatted_host_list_expands_to_the_same_names(names):
    assert sorted(parse_hostlist(format_hostlist(names))) == sorted(names)
