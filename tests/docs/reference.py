"""Generates the reference that follows `MARKER` in the manual's pages. `make reference` writes it."""

import asyncio
import inspect
import json
import re
import textwrap
from collections import Counter, abc, defaultdict
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin
from unittest.mock import MagicMock

import click
import yaml
from msgspec import NODEFAULT, structs

from burnwarden.cli.main import main
from burnwarden.config.reload import RESTART_KEYS
from burnwarden.config.schema import read_field_descriptions
from burnwarden.config.secret import Secret
from burnwarden.config.settings import Settings
from burnwarden.domain.budgets.status import Percent
from burnwarden.domain.drills.definition import Drill
from burnwarden.domain.errors import UnavailableError
from burnwarden.domain.matchers import Matchers
from burnwarden.domain.runbooks.model import Runbook
from burnwarden.domain.units import Duration, Share, format_duration
from burnwarden.domain.yaml_conversion import LISTS, get_union_members, is_enum, is_struct
from burnwarden.workflows.budgets.metrics import BudgetMetrics
from burnwarden.workflows.drills.metrics import DrillMetrics
from burnwarden.workflows.jobs.metrics import JobCounters
from burnwarden.workflows.system.metrics import Metrics
from burnwarden.workflows.system.reload import ConfigurationReloader
from tests.support.programs import ROOT

MARKER = "<!-- The rest of this page is generated from the code by `make reference`. -->\n"


def render_table(header, rows):
    lines = [" | ".join(cell.replace("|", r"\|") for cell in row) for row in (header, *rows)]
    lines.insert(1, " | ".join("---" for _ in header))
    return "\n".join(f"| {line} |" for line in lines)


def format_code_list(values):
    return ", ".join(f"`{value}`" for value in values)


# File formats

TYPE_NAMES = {
    Any: "any value",
    object: "any value",
    str: "string",
    bool: "boolean",
    int: "integer",
    float: "number",
    Path: "path",
    Secret: "secret",
    Duration: "duration",
    Share: "share",
    Percent: "percentage",
    Matchers: "matchers",
}
DERIVED_FIELDS = ("name", "text", "source")  # of a runbook or a drill: they come from the file itself


def unwrap_type(kind):
    """Return the members of `kind` without None and without constraints."""
    members = [member for member in get_union_members(kind) if member is not type(None)]
    return [get_args(member)[0] if get_origin(member) is Annotated else member for member in members]


def format_type(kind):
    member = unwrap_type(kind)[0]
    origin, arguments = get_origin(member), get_args(member)
    if origin in LISTS:
        return "list" if list_structs(member) else f"list of {format_type(arguments[0])}"
    if origin in (dict, abc.Mapping):
        return "map" if list_structs(member) else f"map to {format_type(arguments[1])}"
    if origin is Literal:
        return format_code_list(arguments)
    if is_enum(member):
        return format_code_list(item.value for item in member)
    return "block" if list_structs(member) else TYPE_NAMES[member] + format_range(kind)


def format_range(kind):
    member = get_union_members(kind)[0]
    if get_origin(member) is not Annotated:
        return ""
    meta = get_args(member)[1]
    bounds = (("≥", meta.ge), (">", meta.gt), ("≤", meta.le), ("<", meta.lt))
    return " and".join(f" {sign} {value:,.10g}" for sign, value in bounds if value is not None)


def list_structs(kind):
    """Return the structs that `kind` is, or that it has as its items."""
    members = unwrap_type(kind)
    origin, arguments = get_origin(members[0]), get_args(members[0])
    if origin in LISTS or origin in (dict, abc.Mapping):
        return list_structs(arguments[0 if origin in LISTS else 1])
    return [member for member in members if is_struct(member) and member not in TYPE_NAMES]


def format_default(field):
    value = field.default
    if field.required:
        return "required"
    if value in (NODEFAULT, None, "", ()) or list_structs(field.type):
        return ""
    if isinstance(value, tuple):
        return format_code_list(value)
    if isinstance(value, Duration):
        return f"`{format_duration(value)}`"
    return f"`{json.dumps(value) if isinstance(value, bool) else value}`"


def list_fields(kind):
    """Return the fields of `kind`, with those that are specific to it before those of its bases."""
    bases = [base.__annotations__ for base in kind.__mro__ if is_struct(base) and base.__bases__ != (object,)]

    def get_depth(field):
        return max(depth for depth, names in enumerate(bases) if field.name in names)

    return sorted(structs.fields(kind), key=get_depth)


def iter_field_rows(kind, field, prefix=""):
    key = prefix + field.encode_name
    description = read_field_descriptions(kind).get(field.name)
    assert description, f"{kind.__name__}.{field.name} needs a docstring on the line below it"
    note = " A change needs a restart." if key in RESTART_KEYS else ""
    yield f"`{key}`", format_type(field.type), format_default(field), description + note
    if len(children := list_structs(field.type)) == 1:
        separator = {"list": "[].", "map": ".NAME."}.get(format_type(field.type), ".")
        yield from iter_struct_rows(children[0], key + separator)


def iter_struct_rows(kind, prefix):
    for field in list_fields(kind):
        yield from iter_field_rows(kind, field, prefix)


def render_key_table(rows):
    return render_table(("Key", "Type", "Default", "Meaning"), rows)


def iter_variant_blocks(key, variants):
    """Yield the keys that the `variants` of a tagged union share, and then the other keys of each."""
    rows_by_tag = {kind.__struct_config__.tag: list(iter_struct_rows(kind, "")) for kind in variants}
    first_rows, *other_rows = rows_by_tag.values()
    shared_rows = [row for row in first_rows if all(row in rows for rows in other_rows)]
    yield render_key_table(
        [("`type`", format_code_list(rows_by_tag), "required", "Selects its other keys."), *shared_rows]
    )
    for tag, rows in rows_by_tag.items():
        yield f"### `{key}` of type `{tag}`"
        yield render_key_table(row for row in rows if row not in shared_rows)


def iter_configuration_blocks():
    fields = list_fields(Settings)
    yield "## Top-level keys"
    plain_fields = [field for field in fields if not list_structs(field.type)]
    yield render_key_table(row for field in plain_fields for row in iter_field_rows(Settings, field))
    for field in sorted(fields, key=lambda field: field.name):
        if variants := list_structs(field.type):
            (*_, description), *rows = iter_field_rows(Settings, field)
            yield from (f"## `{field.name}`", description)
            yield from [render_key_table(rows)] if rows else iter_variant_blocks(field.name, variants)


def iter_file_format_blocks():
    for heading, kind in (("Runbook front matter", Runbook), ("Drill files", Drill)):
        fields = [field for field in list_fields(kind) if field.name not in DERIVED_FIELDS]
        rows = [row for field in fields for row in iter_field_rows(kind, field)]
        yield f"## {heading}"
        # A runbook's title is required only after the loader has derived one.
        yield render_key_table((*row[:2], "", row[3]) if row[0] == "`title`" else row for row in rows)


# Commands

MIN_COMMON_OPTION_USES = 5  # an option that this many commands share is described once


def iter_commands(group, context):
    for name in sorted(group.list_commands(context)):
        command = group.get_command(context, name)
        command_context = click.Context(command, parent=context, info_name=name)
        if isinstance(command, click.Group):
            yield from iter_commands(command, command_context)
        elif not command.hidden:
            yield command, command_context


def describe_options(command, context):
    """Return the syntax and the help text of each option of `command`."""
    options = [item for item in command.params if isinstance(item, click.Option) and not item.hidden]
    return {option: option.get_help_record(context) for option in options}


def format_usage(command, context):
    words = [
        context.command_path,
        *(word for item in command.params for word in item.get_usage_pieces(context)),
    ]
    for option, (syntax, _) in describe_options(command, context).items():
        if option.opts[0] not in ("--url", "--config"):
            words.append(syntax if option.required else f"[{syntax}]")
    text = " ".join(word.replace(" ", "\0") for word in words)  # no line break inside an option
    lines = textwrap.wrap(text, 100, subsequent_indent="    ", break_on_hyphens=False, break_long_words=False)
    return "\n".join(lines).replace("\0", " ")


def list_option_rows(command, context):
    rows = [
        (f"`{option.opts[0]}`", " ".join(re.sub(r"\[(required|x>=1)]$", "", help_text).split()))
        for option, (_, help_text) in describe_options(command, context).items()
    ]
    return [row for row in rows if row[1]]


def iter_command_blocks():
    commands = list(iter_commands(main, click.Context(main, info_name="burnwarden")))
    use_counts = Counter(row for command in commands for row in list_option_rows(*command))
    common_rows = sorted(row for row, count in use_counts.items() if count >= MIN_COMMON_OPTION_USES)
    yield from ("## Common options", render_table(("Option", "Meaning"), common_rows), "## Commands")
    for command, context in commands:
        yield f"### `{context.command_path.removeprefix('burnwarden ')}`"
        yield f"```\n{format_usage(command, context)}\n```"
        for paragraph in inspect.cleandoc(command.help).split("\n\n"):
            is_verbatim = paragraph.startswith("\b")
            yield f"```{paragraph[1:]}\n```" if is_verbatim else " ".join(paragraph.split())
        if rows := [row for row in list_option_rows(command, context) if row not in common_rows]:
            yield render_table(("Option", "Meaning"), rows)


# Routes


def iter_route_blocks():
    description = yaml.load((ROOT / "openapi.yaml").read_text(), yaml.CSafeLoader)
    rows_by_tag = defaultdict(list)
    for path, operations in description["paths"].items():
        for method, operation in operations.items():
            row = f"`{method.upper()} {path}`", operation["summary"], ", ".join(operation["x-roles"])
            rows_by_tag[operation["tags"][0].capitalize()].append(row)
    yield "## Routes"
    for tag, rows in sorted(rows_by_tag.items()):
        yield from (f"### {tag}", render_table(("Route", "Purpose", "Roles"), rows))


# Metrics


def build_with_stubs(kind, **arguments):
    return kind(**{name: MagicMock() for name in inspect.signature(kind).parameters} | arguments)


def list_metrics():
    """Return the name, type, labels and help text of each metric, including those that have no sample."""
    metrics = build_with_stubs(Metrics, db=MagicMock(**{"read.side_effect": UnavailableError}))
    build_with_stubs(ConfigurationReloader, registry=metrics.registry)
    for kind in (BudgetMetrics, DrillMetrics, JobCounters):
        metrics.registry.register(build_with_stubs(kind))
    # Without samples, only private attributes of the client library have the label names.
    labels_by_family = {
        family.name: getattr(family, "_labelnames", None) or getattr(collector, "_labelnames", ())
        for collector in metrics.registry._collector_to_names
        for family in collector.collect()
    }
    text = asyncio.run(metrics.render()).decode()
    # The per-node metrics are formatted outside the registry.
    labels_by_family["burnwarden_planned_alias"] = ("alias",)
    return sorted(
        (name, kind, labels_by_family.get(name.removesuffix("_total"), ("node",)), help_text)
        for name, help_text, kind in re.findall(r"# HELP (\S+) (.*)\n# TYPE \S+ (\w+)", text)
        if not name.startswith("process_") and not name.endswith("_created")
    )


def iter_metric_blocks():
    yield "## Metrics"
    rows = [
        (f"`{name}`", kind, format_code_list(labels), help_text.removesuffix(".") + ".")
        for name, kind, labels, help_text in list_metrics()
    ]
    yield render_table(("Metric", "Type", "Labels", "Meaning"), rows)


GENERATORS = {
    "api.md": iter_route_blocks,
    "cli.md": iter_command_blocks,
    "configuration.md": iter_configuration_blocks,
    "file-formats.md": iter_file_format_blocks,
    "metrics.md": iter_metric_blocks,
}


def render_page(name):
    introduction = (ROOT / "docs" / name).read_text().partition(MARKER)[0]
    return introduction + "\n".join([MARKER, *(f"{block}\n" for block in GENERATORS[name]())])


if __name__ == "__main__":
    for page_name in GENERATORS:
        (ROOT / "docs" / page_name).write_text(render_page(page_name))
