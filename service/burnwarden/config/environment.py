"""Applies BURNWARDEN_* variables as overrides of the configuration: `BURNWARDEN_GUARDS__MAX_OUT=5%`."""

import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from burnwarden.domain.yaml_document import Document, DocumentError, Origin, find_closest_match, read_document

PREFIX = "BURNWARDEN_"
_CLIENT_VARIABLES = ("url", "token", "token_file", "config")
# Kubernetes sets these in every pod, for each Service whose name starts with "burnwarden".
_SERVICE_LINK = re.compile(r"(^|[^_]_)(port(_\d+_(tcp|udp|sctp)\w*)?|service_host|service_port\w*)$")


def apply_environment_overrides(document: Document, environ: Mapping[str, str], keys: list[str]) -> Document:
    """`keys` are the top-level keys. A variable that only resembles one is rejected as a misspelling."""
    for variable in sorted(environ):  # a block's override is applied before those of its keys
        name = variable.removeprefix(PREFIX).lower()
        if not variable.startswith(PREFIX) or name in _CLIENT_VARIABLES or _SERVICE_LINK.search(name):
            continue
        path = name.split("__")
        if path[0] in keys:
            document = _set_at_path(document, path, _parse_value(variable, environ[variable]))
        elif suggestion := _suggest_variable(name, keys):
            raise DocumentError(variable, 0, f"no such setting; did you mean {PREFIX}{suggestion.upper()}?")
    return document


def _suggest_variable(name: str, keys: list[str]) -> str | None:
    top_key, separator, rest = name.partition("__")
    if closest_key := find_closest_match(top_key, keys, cutoff=0.85):
        return closest_key + separator + rest
    return next((f"{key}__{name[len(key) + 1 :]}" for key in keys if name.startswith(f"{key}_")), None)


def _parse_value(variable: str, text: str) -> Document:
    """The raw `text` is kept even if it parses as YAML, because a password may start with a bracket."""
    value = Document(Origin(variable, Path.cwd()), 0, text, text)
    if text.lstrip().startswith(("[", "{")):
        with suppress(DocumentError):
            value.content = read_document(text, variable, directory=Path.cwd(), first_line=0).content
    return value


def _set_at_path(node: Document | None, path: list[str], value: Document) -> Document:
    """Return a copy of `node` with `value` at `path`. YAML aliases share nodes, so none is mutated."""
    if not path:
        return value
    key, rest = path[0], path[1:]
    if node is None or not isinstance(node.content, dict | list):
        node = Document(value.origin, 0, [] if key.isdecimal() else {})
    content = node.content.copy()
    if isinstance(content, list):
        names = [
            _to_variable_name(name.text or "") if (name := item.get("name")) else None for item in content
        ]
        index = names.index(key) if key in names else int(key[:9]) if key.isdecimal() else None
        if index is None or index > len(content):
            raise value.build_error(f"the list has no item named or numbered {key!r}; numbers start at 0")
        content[index : index + 1] = [_set_at_path(node.get(index), rest, value)]
    else:
        key = next((existing_key for existing_key in content if _to_variable_name(existing_key) == key), key)
        # A secret from the environment replaces the file's, in either of its forms.
        alternate_key = key.removesuffix("_file") if key.endswith("_file") else f"{key}_file"
        if alternate_key in content and not content[alternate_key].source.startswith(PREFIX):
            del content[alternate_key]
        content[key] = _set_at_path(content.get(key), rest, value)
    return Document(node.origin, node.first_line, content)


def _to_variable_name(name: str) -> str:
    """Convert a key or an item name to its spelling in a variable name, in lower case."""
    return re.sub(r"\W", "_", name.lower())
