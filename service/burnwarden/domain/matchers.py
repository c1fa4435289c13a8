"""Alertmanager's label matchers: `{alertname="A", xid=~"48|79"}`."""

import re
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Self

import re2

from burnwarden.domain.xids import XID_LABEL, add_xid_label

_MATCHER = re.compile(
    r"""\s*(?P<name>[^\s{}!=~,\\"'`]+|"[^"]+")\s*(?P<operator>=~|!~|!=|=)\s*"""
    r"""(?:"(?P<quoted>(?:[^"\\]|\\.)*+)"|(?P<bare>[^\s{}!=~,\\"'`]*))\s*(?:,|\Z)""",
    re.DOTALL,
)
MAX_MATCHER_LENGTH = 10_000
_ESCAPES = {"n": "\n", '"': '"', "\\": "\\"}
_RE2_OPTIONS = re2.Options()
_RE2_OPTIONS.log_errors = False


class Matchers:
    """A conjunction of matchers. A missing label equals "", and a pattern must match the whole value."""

    __slots__ = ("_reads_xid", "_tests", "text")

    def __init__(self, text: str) -> None:
        self.text = text = text.strip()
        body = (text[1:-1] if text.startswith("{") and text.endswith("}") else text).strip()
        self._tests: list[tuple[str, bool, Callable[[str], bool]]] = []
        offset = 0
        while offset < len(body):
            if (match := _MATCHER.match(body, offset)) is None:
                raise ValueError(
                    f'cannot read the matcher at {body[offset:][:40]!r}; write it like name="value"'
                )
            offset = match.end()
            value = match["bare"] or re.sub(
                r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[0]), match["quoted"] or ""
            )
            predicate = _compile_pattern(value) if "~" in match["operator"] else value.__eq__
            self._tests.append((match["name"].strip('"'), match["operator"][0] == "=", predicate))
        if not self._tests:
            raise ValueError('there is no matcher here; write one like {alertname="GpuMissing"}')
        self._reads_xid = any(name == XID_LABEL for name, _, _ in self._tests)

    @classmethod
    def parse(cls, text: str) -> Self:
        """Parse matchers from a user's file. The length is limited, because compiled patterns use memory."""
        if len(text) > MAX_MATCHER_LENGTH:
            raise ValueError(f"this matcher is longer than {MAX_MATCHER_LENGTH:,} characters; split it")
        return cls(text)

    def matches(self, labels: Mapping[str, str]) -> bool:
        if self._reads_xid:
            labels = add_xid_label(labels)
        for name, expected, predicate in self._tests:  # noqa: SIM110 (on every alert's path, and a generator is slower)
            if predicate(labels.get(name, "")) != expected:
                return False
        return True

    def allows_label(self, label: str, label_value: str) -> bool:
        """Whether an alert with this one label could match."""
        return all(
            predicate(label_value) == expected for name, expected, predicate in self._tests if name == label
        )

    def get_required_label(self) -> str:
        """Return a label that every matching alert must have, or "" if there is none."""
        return next((name for name, expected, predicate in self._tests if predicate("") != expected), "")

    def __str__(self) -> str:
        return self.text


def _compile_pattern(pattern: str) -> Callable[[str], bool]:
    # Alertmanager uses RE2 syntax too, and RE2 matches in linear time for any label value.
    try:
        compiled = re2.compile(pattern, _RE2_OPTIONS)
    except re2.error as error:
        cause = error.args[0].decode(errors="replace")
        raise ValueError(f"{pattern!r} is not an RE2 pattern: {cause}") from None
    return lru_cache(256)(lambda label_value: compiled.fullmatch(label_value) is not None)
