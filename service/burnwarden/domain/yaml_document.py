"""Parses user-written YAML, and records the line number of every value.

Only the parser's events come from the library. Values are built here, so that limits apply before
aliases expand, `xid: 079` keeps its original text, and no error quotes a line that might contain a
secret.
"""

import re
from collections.abc import Iterator
from difflib import get_close_matches
from pathlib import Path
from typing import Any, NamedTuple

import yaml

MAX_BYTES = 4 << 20
MAX_DEPTH = 40
MAX_VALUES = 250_000  # in one file, with aliases expanded

Key = str | int

_KEYWORD_VALUES: dict[str, bool | None] = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
_INTEGER = re.compile(r"[-+]?[0-9]{1,30}")
_FLOAT = re.compile(r"[-+]?([0-9]{1,30}(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]{1,2})?")
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ufffe\uffff]")


class DocumentError(ValueError):
    """Formatted as `file:line: cause`. `line` is 0 if the error has no line."""

    def __init__(self, source: str, line: int, cause: str) -> None:
        super().__init__(f"{source}:{line}: {cause}" if line else f"{source}: {cause}")
        self.source, self.line, self.cause = source, line, cause


class Origin(NamedTuple):
    source: str
    directory: Path | None = None  # the base directory for relative paths


class Document:
    """A YAML document, or any value in one."""

    __slots__ = ("content", "first_line", "origin", "text")

    def __init__(self, origin: Origin, first_line: int, content: Any, text: str | None = None) -> None:
        self.origin = origin
        self.first_line = first_line
        self.content = content  # a scalar, or a dict or list of Documents
        self.text = text  # a scalar as it was written

    @property
    def source(self) -> str:
        return self.origin.source

    @property
    def value(self) -> Any:
        """Plain dicts, lists and scalars, by YAML 1.2's rules. Keys and times are strings."""
        if isinstance(self.content, dict):
            return {key: child.value for key, child in self.content.items()}
        if isinstance(self.content, list):
            return [child.value for child in self.content]
        return self.content

    def get(self, *path: Key) -> Document | None:
        node, complete = self._resolve_path(path)
        return node if complete else None

    def get_line(self, *path: Key) -> int:
        """Return the line of the value at `path`, or of its nearest existing ancestor."""
        return self._resolve_path(path)[0].first_line

    def build_error(self, cause: str, *path: Key) -> DocumentError:
        node, _ = self._resolve_path(path)
        return DocumentError(node.source, node.first_line, cause)

    def _resolve_path(self, path: tuple[Key, ...]) -> tuple[Document, bool]:
        node = self
        for key in path:
            if not isinstance(node.content, dict | list):
                return node, False
            try:
                node = node.content[key]  # type: ignore[index]
            except LookupError, TypeError:
                return node, False
        return node, True


def decode_text(data: bytes | str, source: str) -> str:
    """Decode `data`, remove a byte-order mark and normalize line endings. Raises DocumentError."""
    if len(data) > MAX_BYTES:
        raise DocumentError(source, 0, f"the file is larger than {MAX_BYTES >> 20} MiB; split it")
    try:
        text = data if isinstance(data, str) else data.decode()
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise DocumentError(source, line, "this is not UTF-8 text; save the file as UTF-8") from None
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    if match := _CONTROL.search(text):
        cause = f"there is a control character (U+{ord(match[0]):04X}) here; save the file as plain UTF-8"
        raise DocumentError(source, text.count("\n", 0, match.start()) + 1, cause)
    return text


def read_documents(
    data: bytes | str, source: str, *, directory: Path | None = None, first_line: int = 1
) -> list[Document]:
    """Return the non-empty documents. `first_line` is the line of `data` within a larger file."""
    text = decode_text(data, source)
    try:
        events = yaml.parse(text.encode(errors="replace"), Loader=yaml.CSafeLoader)
        return _Builder(events, Origin(source, directory), first_line).build_documents()
    except yaml.MarkedYAMLError as error:
        raise _build_syntax_error(error, text, source, first_line) from None


def read_document(
    data: bytes | str, source: str, *, directory: Path | None = None, first_line: int = 1
) -> Document:
    """Return the file's only document. An empty file is read as an empty mapping."""
    documents = read_documents(data, source, directory=directory, first_line=first_line)
    if len(documents) > 1:
        raise documents[1].build_error(
            "a second YAML document starts here, but only one is read; remove the ---"
        )
    return documents[0] if documents else Document(Origin(source, directory), first_line, {})


def find_closest_match(word: str, valid: list[str], cutoff: float = 0.6) -> str | None:
    """Return the entry of `valid` that is most similar to the misspelled `word`, if any is similar."""
    return next(iter(get_close_matches(word[:100].lower(), valid, 1, cutoff)), None)


def _build_syntax_error(
    error: yaml.MarkedYAMLError, text: str, source: str, first_line: int
) -> DocumentError:
    lines = text.split("\n")
    line_index = min(error.problem_mark.line if error.problem_mark else 0, len(lines) - 1)
    cause = f"this is not valid YAML: {error.problem}"
    if re.match(r" *\t", lines[line_index]):
        cause += "; indent with spaces, not tabs"
    elif lines[line_index].startswith("```"):
        cause += "; remove the Markdown code fence"
    elif "\xa0" in lines[line_index] + lines[max(line_index - 1, 0)]:
        cause += "; this line or the one above contains a no-break space"
    elif error.context and error.context_mark and error.context_mark.line != line_index:
        cause += f" ({error.context} that starts on line {error.context_mark.line + first_line})"
    else:
        cause += "; check the indentation, and put text with special characters in single quotes"
    return DocumentError(source, line_index + first_line, cause)


class _Anchored(NamedTuple):
    document: Document
    values: int
    characters: int
    height: int


class _Builder:
    def __init__(self, events: Iterator[Any], origin: Origin, first_line: int) -> None:
        self._events, self._origin, self._first_line = events, origin, first_line
        self._anchors: dict[str, _Anchored] = {}
        self._value_count = self._character_count = self._max_depth = 0

    def build_documents(self) -> list[Document]:
        documents = []
        for event in self._events:
            if isinstance(event, yaml.DocumentStartEvent):
                self._anchors.clear()
                documents.append(self._build_node(next(self._events), 1))
        return [document for document in documents if document.content is not None]

    def _build_node(self, event: Any, depth: int) -> Document:
        node = Document(self._origin, event.start_mark.line + self._first_line, None)
        if isinstance(event, yaml.AliasEvent):
            if (anchored := self._anchors.get(event.anchor or "")) is None:
                raise node.build_error(
                    "this alias has no anchor above it; put text that starts with * in quotes"
                )
            self._enforce_limits(node, anchored.values, anchored.characters, depth + anchored.height)
            node.content, node.text = anchored.document.content, anchored.document.text
            return node
        if event.tag and not event.tag.startswith("tag:yaml.org,2002:"):
            raise node.build_error("YAML tags are not read; put text that starts with ! in quotes")
        values, characters, max_depth = self._value_count, self._character_count, self._max_depth
        self._max_depth = depth
        self._enforce_limits(node, 1, len(event.value) if isinstance(event, yaml.ScalarEvent) else 0, depth)
        if isinstance(event, yaml.ScalarEvent):
            quoted = event.style or event.tag == "tag:yaml.org,2002:str"
            node.text, node.content = event.value, event.value if quoted else _parse_scalar(event.value)
        elif isinstance(event, yaml.SequenceStartEvent):
            node.content = list(self._iter_children(depth))
        else:
            node.content = self._build_mapping(depth)
        if event.anchor:
            self._anchors[event.anchor] = _Anchored(
                node, self._value_count - values, self._character_count - characters, self._max_depth - depth
            )
        self._max_depth = max(max_depth, self._max_depth)
        return node

    def _iter_children(self, depth: int) -> Iterator[Document]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield self._build_node(event, depth + 1)

    def _build_mapping(self, depth: int) -> dict[str, Document]:
        entries: dict[str, Document] = {}
        merged: dict[str, Document] = {}
        children = self._iter_children(depth)
        for key in children:
            child = next(children)
            if key.text is None:
                raise key.build_error("a key must be plain text; put text that starts with { or [ in quotes")
            if key.text == "<<":
                for other in child.content if isinstance(child.content, list) else [child]:
                    if not isinstance(other.content, dict):
                        raise key.build_error("<< merges only mappings")
                    merged = other.content | merged
            elif key.text in entries:
                raise key.build_error(
                    f"{key.text[:60]!r} is already set on line {entries[key.text].first_line}"
                )
            else:
                # Errors point to the line of the key, not to the first line of its block.
                entries[key.text] = Document(self._origin, key.first_line, child.content, child.text)
        return merged | entries

    def _enforce_limits(self, node: Document, values: int, characters: int, depth: int) -> None:
        self._value_count += values
        self._character_count += characters
        self._max_depth = max(self._max_depth, depth)
        if depth > MAX_DEPTH:
            raise node.build_error(f"this is nested more than {MAX_DEPTH} levels deep")
        if self._value_count > MAX_VALUES or self._character_count > 4 * MAX_BYTES:
            limits = f"{MAX_VALUES:,} values or {4 * MAX_BYTES >> 20} MiB"
            raise node.build_error(
                f"with its aliases expanded, the file contains more than {limits}; split it"
            )


def _parse_scalar(text: str) -> Any:
    if text in _KEYWORD_VALUES:
        return _KEYWORD_VALUES[text]
    if _INTEGER.fullmatch(text):
        return int(text)
    return float(text) if _FLOAT.fullmatch(text) else text
