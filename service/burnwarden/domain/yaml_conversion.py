"""Converts a YAML document to typed structs, and reports errors with their line and cause.

The target type determines how a scalar is read: `79` is accepted as a string, `"3"` as a number, and a
single value as a list of one. A class that msgspec does not support is built from the text by the
caller's hook, by its `parse` method, or by its constructor.
"""

import math
from collections import abc
from collections.abc import Callable, Mapping
from contextlib import suppress
from enum import EnumType
from functools import cache
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Protocol, Union, get_args, get_origin, runtime_checkable

import msgspec
from msgspec import Struct, structs

from burnwarden.domain.yaml_document import Document, DocumentError, find_closest_match

_BOOLEANS = {
    **dict.fromkeys(("true", "yes", "on", "1"), True),
    **dict.fromkeys(("false", "no", "off", "0"), False),
}
LISTS = (list, tuple, set, frozenset, abc.Sequence)
_get_struct_fields = cache(structs.fields)


@runtime_checkable
class _Parsable(Protocol):
    def parse(self, text: str) -> object: ...


def convert_document[T](
    document: Document,
    kind: type[T],
    *,
    hooks: Mapping[type, Callable[[str], Any]] = {},
    secrets: Mapping[type, Callable[[Path], Any]] = {},
) -> T:
    """Raises DocumentError, also for a ValueError from a hook or from a struct's `__post_init__`.

    Each key whose type is in `secrets` gains a `KEY_file` form, which that function reads.
    """
    converted: T = _Converter(hooks, secrets).convert_node(document, kind, "")
    return converted


def get_union_members(kind: Any) -> tuple[Any, ...]:
    """Return the members of a union, or `(kind,)` for any other type."""
    return get_args(kind) if get_origin(kind) in (Union, UnionType) else (kind,)


class _Converter:
    def __init__(
        self, hooks: Mapping[type, Callable[[str], Any]], secrets: Mapping[type, Callable[[Path], Any]]
    ) -> None:
        self._hooks, self._secrets = hooks, secrets

    def convert_node(self, node: Document, kind: Any, key_path: str) -> Any:
        try:
            return self._convert_by_type(node, kind, key_path)
        except DocumentError:
            raise
        except (ValueError, msgspec.ValidationError) as error:
            raise _build_error(node, key_path, str(error)) from None

    def _convert_by_type(self, node: Document, kind: Any, key_path: str) -> Any:
        origin, arguments = get_origin(kind) or kind, get_args(kind)
        if kind is Any or kind is object:
            return node.value
        if origin is Annotated:
            return msgspec.convert(self._convert_by_type(node, arguments[0], key_path), kind)
        if origin in (Union, UnionType):
            return self._convert_union(node, arguments, key_path)
        if origin in (dict, abc.Mapping):
            keys, values = arguments or (str, Any)
            return {
                self.convert_node(
                    Document(child.origin, child.first_line, key, key), keys, key_path
                ): self.convert_node(child, values, _join_key_path(key_path, key))
                for key, child in _get_entries(node).items()
            }
        if origin in LISTS:
            return self._convert_list(node, origin, arguments, key_path)
        if is_struct(kind):
            return self._convert_struct(node, kind, key_path)
        return self._convert_scalar(node, kind)

    def _convert_scalar(self, node: Document, kind: Any) -> Any:
        if node.text is None:
            if isinstance(node.content, list):
                raise ValueError("expected one value, not a list; put text that starts with [ in quotes")
            raise ValueError("expected one value, not a mapping; put text with { or ': ' in single quotes")
        text = "" if node.content is None else node.text
        if kind in self._hooks:
            return self._hooks[kind](text)
        if kind is str:
            return text
        if not text:
            raise ValueError("a value is needed here")
        if get_origin(kind) is Literal:
            return _select_choice(text, {str(choice): choice for choice in get_args(kind)})
        if is_enum(kind):
            return _select_choice(text, {str(member.value): member for member in kind})
        if kind is bool:
            if text.lower() not in _BOOLEANS:
                raise ValueError("expected true or false")
            return _BOOLEANS[text.lower()]
        if kind in (int, float):
            with suppress(ValueError, OverflowError):
                if math.isfinite(number := kind(text)):
                    return number
            raise ValueError(f"expected a {'whole ' * (kind is int)}number, written without units or commas")
        if kind is Path:
            return _resolve_path(node, text)
        if isinstance(msgspec.inspect.type_info(kind), msgspec.inspect.CustomType):
            return kind.parse(text) if isinstance(kind, _Parsable) else kind(text)
        return msgspec.convert(text, kind, strict=False)

    def _convert_list(self, node: Document, origin: Any, arguments: tuple[Any, ...], key_path: str) -> Any:
        if isinstance(node.content, dict):
            if arguments and not any(_is_mapping_type(member) for member in get_union_members(arguments[0])):
                raise ValueError("expected a list, not a mapping; put text with { or ': ' in single quotes")
            raise ValueError("expected a list; start each item with '- '")
        items = node.content if isinstance(node.content, list) else [node] * (node.content is not None)
        if origin is not tuple or not arguments or arguments[-1] is ...:
            arguments = (arguments or (Any,))[:1] * len(items)
        elif len(arguments) != len(items):
            raise ValueError(f"expected a list of {len(arguments)} values")
        return (list if origin is abc.Sequence else origin)(
            self.convert_node(item, arguments[index], f"{key_path}[{index}]")
            for index, item in enumerate(items)
        )

    def _convert_union(self, node: Document, kinds: tuple[Any, ...], key_path: str) -> Any:
        if node.content is None and NoneType in kinds:
            return None
        kinds = tuple(kind for kind in kinds if kind not in (NoneType, msgspec.UnsetType))
        tagged = {
            str(member.__struct_config__.tag): member
            for member in kinds
            if is_struct(member) and member.__struct_config__.tag
        }
        if len(tagged) > 1 and isinstance(node.content, dict):
            key = next(iter(tagged.values())).__struct_config__.tag_field
            if (tag := node.get(key)) is None:
                raise ValueError(f"{key!r} is missing; it is one of {', '.join(tagged)}")
            try:
                kind = _select_choice(tag.text or "", tagged)
            except ValueError as error:
                raise _build_error(tag, _join_key_path(key_path, key), str(error)) from None
            return self._convert_struct(node, kind, key_path)
        # Try the member that matches the node's shape first, and report its error if all fail.
        errors = []
        for kind in sorted(kinds, key=lambda kind: not _has_shape(node, kind)):
            try:
                return self.convert_node(node, kind, key_path)
            except DocumentError as error:
                errors.append(error)
        raise errors[0]

    def _convert_struct(self, node: Document, kind: type[Struct], key_path: str) -> Struct:
        entries, config = _get_entries(node), kind.__struct_config__
        fields = {field.encode_name: field for field in _get_struct_fields(kind)}
        readers = {
            key: self._secrets[member]
            for key, field in fields.items()
            for member in get_union_members(field.type)
            if member in self._secrets
        }
        valid_keys = [*fields, *(f"{key}_file" for key in readers), *filter(None, [config.tag_field])]
        if config.forbid_unknown_fields:
            for key, child in entries.items():
                if key not in valid_keys:
                    raise _build_error(
                        child, key_path, _describe_unknown_key(key, valid_keys, holds_secrets=bool(readers))
                    )
        values = {}
        for key, field in fields.items():
            entry = entries.get(key)
            if key in readers and (file := entries.get(f"{key}_file")):
                if entry:
                    raise _build_error(file, key_path, f"give {key} or {key}_file, not both")
                path = self.convert_node(file, Path, _join_key_path(key_path, f"{key}_file"))
                try:
                    values[field.name] = readers[key](path)
                except ValueError as error:
                    raise _build_error(file, _join_key_path(key_path, f"{key}_file"), str(error)) from None
            # An empty value counts as omitted. For a boolean or a secret it is rejected as a likely mistake.
            elif entry and (entry.content is not None or field.type is bool or key in readers):
                expected_type = get_union_members(field.type)[0] if entry.content is None else field.type
                values[field.name] = self.convert_node(entry, expected_type, _join_key_path(key_path, key))
            elif field.required:
                file_hint = f" (or {key}_file)" if key in readers else ""
                raise _build_error(entry or node, key_path, f"{key!r}{file_hint} is missing")
        return kind(**values)


def _build_error(node: Document, key_path: str, cause: str) -> DocumentError:
    return node.build_error(f"{key_path}: {cause}" if key_path else cause)


def _join_key_path(key_path: str, key: str) -> str:
    return f"{key_path}.{key[:60]}" if key_path else key[:60]


def is_enum(kind: Any) -> bool:
    return isinstance(kind, EnumType)


def is_struct(kind: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, Struct)


def _is_mapping_type(kind: Any) -> bool:
    return is_struct(kind) or (get_origin(kind) or kind) in (dict, abc.Mapping)


def _has_shape(node: Document, kind: Any) -> bool:
    if isinstance(node.content, dict):
        return _is_mapping_type(kind)
    if isinstance(node.content, list):
        return (get_origin(kind) or kind) in LISTS
    return kind is type(node.content)


def _get_entries(node: Document) -> dict[str, Document]:
    if node.content is None:
        return {}
    if isinstance(node.content, dict):
        return node.content
    actual = "a list" if isinstance(node.content, list) else "one value; is a space missing after a colon?"
    raise ValueError(f"expected keys and values, not {actual}")


def _resolve_path(node: Document, text: str) -> Path:
    if "\0" in text:
        raise ValueError("a path cannot contain NUL")
    try:
        return (node.origin.directory or Path()) / Path(text).expanduser()
    except RuntimeError:
        raise ValueError("the home directory after ~ is not known") from None


def _select_choice[T](text: str, choices: Mapping[str, T]) -> T:
    if text in choices:
        return choices[text]
    suggestion = find_closest_match(text, list(choices))
    raise ValueError(
        f"expected one of {', '.join(choices)}" + (f"; did you mean {suggestion!r}?" if suggestion else "")
    )


def _describe_unknown_key(key: str, valid_keys: list[str], *, holds_secrets: bool) -> str:
    # In `{token:abc}`, or with a comma in a secret, the key contains the secret, so it is not quoted.
    name, colon, _ = key.replace("=", ":").partition(":")
    if colon and name.strip() in valid_keys:
        return f"write a colon and a space after {name.strip()!r}"
    if "\xa0" in name:
        return "this key contains a no-break space; use ordinary spaces"
    if suggestion := find_closest_match(name, valid_keys):
        return f"unknown key {name[:60]!r}; did you mean {suggestion!r}?"
    key_description = "on this line" if holds_secrets else repr(name[:60])
    return f"unknown key {key_description}; the valid keys are {', '.join(valid_keys) or 'none'}"
