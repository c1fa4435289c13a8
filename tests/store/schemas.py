"""Describes the stored keys of each document type. `make schemas` runs this module to write the files.

A schema maps each path to its type and default. It contains stored names only, so renaming a class, or a
field whose stored name is pinned, leaves it unchanged. Only the current format's files are ever written.
"""

import importlib
import json
import sys
from pathlib import Path

import msgspec
from msgspec import inspect

from burnwarden import store
from burnwarden.domain.notifications import storms
from burnwarden.store.codec import CODECS
from burnwarden.store.named_documents import NamedDocument
from burnwarden.store.upgrades import CURRENT_FORMAT

SCHEMA_DIRECTORY = Path(store.__file__).parent / "schemas"
_SCALAR_NAMES = {
    inspect.StrType: "string",
    inspect.IntType: "integer",
    inspect.FloatType: "number",
    inspect.BoolType: "boolean",
    inspect.NoneType: "null",
}


def list_document_types():
    importlib.import_module("burnwarden.app")  # creates the codecs
    NamedDocument("storms", storms.StormWindow)  # the service creates these on demand
    return {name: codec.document_type for name, codec in sorted(CODECS.items())}


def list_children(type_info, path):
    """Yield the path, type and struct field (or None) of each value directly inside `type_info`."""
    match type_info:
        case inspect.StructType(fields=fields, array_like=is_array):
            for index, field in enumerate(fields):
                yield f"{path}[{index}]" if is_array else f"{path}.{field.encode_name}", field.type, field
        case inspect.UnionType(types=types):
            for member in types:
                tag = getattr(member, "tag", None)
                yield from list_children(member, path if tag is None else f"{path}<{tag}>")
        case inspect.DictType(key_type=key_type, value_type=value_type):
            yield f"{path}.<key>", key_type, None
            yield f"{path}.*", value_type, None
        case inspect.TupleType(item_types=item_types):
            for index, item_type in enumerate(item_types):
                yield f"{path}[{index}]", item_type, None
        case inspect.CollectionType(item_type=item_type):
            yield f"{path}[]", item_type, None


def walk_type(type_info, path="$", field=None, ancestors=()):
    yield path, type_info, field
    structs = [
        item.cls for item in getattr(type_info, "types", [type_info]) if isinstance(item, inspect.StructType)
    ]
    if any(struct in ancestors for struct in structs):
        return  # a recursive type is described where it first occurs
    for child_path, child_type, child_field in list_children(type_info, path):
        yield from walk_type(child_type, child_path, child_field, (*ancestors, *structs))


def list_accepted_values(type_info):
    """Return JSON type names, and `=value` for each constant."""
    match type_info:
        case inspect.UnionType(types=types):
            return sorted({value for member in types for value in list_accepted_values(member)})
        case inspect.LiteralType(values=values):
            return sorted(f"={value}" for value in values)
        case inspect.EnumType(cls=enum_type):
            return sorted(f"={member.value}" for member in enum_type)
        case inspect.StructType(array_like=False) | inspect.DictType():
            return ["object"]
        case inspect.StructType() | inspect.TupleType() | inspect.CollectionType():
            return ["array"]
    return [_SCALAR_NAMES[type(type_info)]]


def build_schema(document_type):
    schema = {}
    for path, type_info, field in walk_type(inspect.type_info(document_type)):
        entry = schema[path] = {"accepts": list_accepted_values(type_info)}
        if field is None:
            continue
        if path.endswith("]"):
            entry["name"] = field.encode_name  # detects swapped elements that have the same type
        if field.required:
            entry["required"] = True
        else:
            default = field.default if field.default_factory is msgspec.NODEFAULT else field.default_factory()
            entry["default"] = json.loads(msgspec.json.encode(default))
    return dict(sorted(schema.items()))


def list_lenient_structs(document_type):
    """Return the names of the structs that would silently drop an unknown key."""
    types = [type_info for _, type_info, _ in walk_type(inspect.type_info(document_type))]
    members = [member for type_info in types for member in getattr(type_info, "types", [type_info])]
    structs = [member for member in members if isinstance(member, inspect.StructType)]
    return sorted({f"{s.cls.__module__}.{s.cls.__name__}" for s in structs if not s.forbid_unknown_fields})


def find_incompatibilities(old_schema, new_schema, changed_paths=()):
    """Return a message for each change that makes a document of `old_schema` lose or change its meaning."""
    problems = {}
    for path, old in old_schema.items():
        new = new_schema.get(path)
        if new is None:
            problems[path] = "was removed or renamed"
        elif lost := [value for value in old["accepts"] if not _is_accepted(value, new["accepts"])]:
            problems[path] = f"no longer accepts {', '.join(lost)}"
        elif old.get("name") != new.get("name"):
            problems[path] = f"was the element {old.get('name')} and is now {new.get('name')}"
        elif "default" in old and "default" not in new:
            problems[path] = "has lost its default"
        elif "default" in old and not _is_same_default(old["default"], new["default"]):
            problems[path] = f"changed its default from {old['default']!r} to {new['default']!r}"
    for path, new in new_schema.items():
        parent = path[: max(path.rfind("."), path.rfind("["))]
        if path not in old_schema and parent in old_schema and new.get("required"):
            problems[path] = "is new and has no default"
    return [f"{path} {problem}" for path, problem in problems.items() if not is_under(path, changed_paths)]


def is_under(path, parents):
    """`parents` may omit the leading `$.`."""
    parents = [f"$.{parent.removeprefix('$.')}" for parent in parents]
    return any(path == parent or path.startswith((f"{parent}.", f"{parent}[")) for parent in parents)


def _is_accepted(value, accepted):
    return (
        value in accepted
        or (value.startswith("=") and "string" in accepted)
        or (value == "integer" and "number" in accepted)
    )


def _is_same_default(old, new):
    """A default that is a struct may gain keys."""
    return (
        old.items() <= new.items() if old and isinstance(old, dict) and isinstance(new, dict) else old == new
    )


def read_schemas(format_number):
    return {
        file.stem: json.loads(file.read_text())
        for file in (SCHEMA_DIRECTORY / str(format_number)).glob("*.json")
    }


def list_breaking_changes(stored_schemas, document_types):
    """Return the changes after which documents that the current format has stored would be misread."""
    new_schemas = {name.replace(" ", "_"): build_schema(value) for name, value in document_types.items()}
    return [
        f"{name}: {problem}"
        for name, schema in stored_schemas.items()
        for problem in find_incompatibilities(schema, new_schemas.get(name, {}))
    ]


def write_schemas(directory, document_types):
    directory.mkdir(parents=True, exist_ok=True)
    for file in directory.glob("*.json"):
        file.unlink()
    for name, document_type in document_types.items():
        lines = [
            f" {json.dumps(path)}: {json.dumps(entry)}" for path, entry in build_schema(document_type).items()
        ]
        (directory / f"{name.replace(' ', '_')}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    if breaking_changes := list_breaking_changes(read_schemas(CURRENT_FORMAT), list_document_types()):
        sys.exit(
            "\n".join(breaking_changes) + f"\nStored documents of format {CURRENT_FORMAT} would be misread. "
            "Pin the stored name with msgspec.field(name=...), or increase CURRENT_FORMAT and add an Upgrade."
        )
    write_schemas(SCHEMA_DIRECTORY / str(CURRENT_FORMAT), list_document_types())
