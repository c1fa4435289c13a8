"""JSON Schemas of the files that users write, so that editors can complete and check them.

They follow `domain.yaml_conversion`, which accepts more than the schemas that msgspec generates.
The docstring under a field is its description, here and in the manual's reference.
"""

import ast
import inspect
from collections import abc
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

import msgspec
from msgspec import Struct, structs

from burnwarden.config.secret import Secret
from burnwarden.domain.budgets.status import Percent
from burnwarden.domain.matchers import Matchers
from burnwarden.domain.units import Duration, Share, format_duration
from burnwarden.domain.yaml_conversion import LISTS, get_union_members, is_enum, is_struct

Schema = dict[str, Any]

_TEXT_SCHEMA: Schema = {"type": ["string", "number", "boolean"]}
_SCHEMAS_BY_TYPE: dict[object, Schema] = {
    Any: {},
    object: {},
    str: _TEXT_SCHEMA,
    Secret: _TEXT_SCHEMA,
    Path: {"type": "string"},
    Duration: {"type": ["string", "integer"], "pattern": r"^(0|([0-9]+(ms|[smhdwy]))+)$", "maximum": 0},
    Share: {"type": ["string", "integer"], "pattern": r"^[0-9]+(\.[0-9]+)? *%?$"},
    Matchers: {"type": "string", "examples": ['{alertname="GpuMissing"}']},
}


def build_json_schema(kind: type[Struct], *, derived: tuple[str, ...] = ()) -> Schema:
    """`derived` lists top-level fields that may be omitted, such as one derived from the file name."""
    schema = _build_struct_schema(kind)
    schema["required"] = [key for key in schema["required"] if key not in derived]
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}


@cache
def read_field_descriptions(kind: type[Struct]) -> dict[str, str]:
    """Return the docstring under each field of `kind`. Python discards those, so the source is parsed."""
    descriptions: dict[str, str] = {}
    for base in filter(is_struct, kind.__bases__):
        if base is not Struct:
            descriptions |= read_field_descriptions(base)
    [definition] = ast.parse(inspect.getsource(kind)).body
    for statements in pairwise(ast.iter_child_nodes(definition)):
        match statements:
            case ast.AnnAssign(target=ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                descriptions[name] = " ".join(text.split())
            case _:
                pass
    return descriptions


def _build_type_schema(kind: Any) -> Schema:
    origin, arguments = get_origin(kind) or kind, get_args(kind)
    if len(choices := get_union_members(kind)) > 1:
        return {"anyOf": [_build_type_schema(choice) for choice in choices]}
    if kind in _SCHEMAS_BY_TYPE:
        return dict(_SCHEMAS_BY_TYPE[kind])
    if is_struct(kind):
        return _build_struct_schema(kind)
    if origin in (dict, abc.Mapping):
        return {
            "type": ["object", "null"],
            "additionalProperties": _build_type_schema(arguments[1]) if arguments else {},
        }
    if origin in LISTS:
        item = _build_type_schema(arguments[0]) if arguments else {}
        array_schema = {"type": ["array", "null"], "items": item}
        return array_schema if "properties" in item or "anyOf" in item else {"anyOf": [array_schema, item]}
    if is_enum(kind):
        return {"enum": [member.value for member in kind]}
    if origin is Literal:
        return {"enum": list(arguments)}
    if origin is Annotated and arguments[0] not in (int, float, str):
        return _build_type_schema(arguments[0])
    return msgspec.json.schema(kind, schema_hook=lambda _: dict(_TEXT_SCHEMA))


def _build_struct_schema(kind: type[Struct]) -> Schema:
    config = kind.__struct_config__
    properties: dict[str, Schema] = {config.tag_field: {"const": config.tag}} if config.tag_field else {}
    schema: Schema = {"type": "object", "properties": properties, "required": list(properties)}
    for field in structs.fields(kind):
        key = field.encode_name
        properties[key] = _build_type_schema(field.type) | _build_default_keyword(field.default)
        if description := read_field_descriptions(kind).get(field.name):
            properties[key]["description"] = description
        if Secret in get_union_members(field.type):
            properties[f"{key}_file"] = {"type": "string", "description": f"A file that contains `{key}`."}
            if field.required:
                alternatives = [{"required": [key]}, {"required": [f"{key}_file"]}]
                schema.setdefault("allOf", []).append({"oneOf": alternatives})
        elif field.required:
            schema["required"].append(key)
    return schema | {"additionalProperties": not config.forbid_unknown_fields}


def _build_default_keyword(value: object) -> Schema:
    if isinstance(value, Duration):
        return {"default": format_duration(value)} if value.is_integer() else {}
    if isinstance(value, Share | Percent):
        return {"default": str(value)}
    return {"default": value} if isinstance(value, str | int | float) else {}
