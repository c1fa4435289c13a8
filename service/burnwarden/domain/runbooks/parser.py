"""Parses and validates one runbook: YAML front matter, followed by Markdown for the on-call engineer."""

import re
from collections.abc import Collection, Mapping
from typing import NamedTuple

from burnwarden.domain.runbooks.health_query import validate_health_query
from burnwarden.domain.runbooks.model import Runbook, RunbookSet
from burnwarden.domain.steps.registry import STEP_DEFINITIONS, STEP_KINDS_BY_KEY
from burnwarden.domain.units import DAY, format_duration
from burnwarden.domain.yaml_conversion import convert_document
from burnwarden.domain.yaml_document import (
    Document,
    DocumentError,
    decode_text,
    find_closest_match,
    read_document,
)

MAX_FIRING_SECONDS = 30 * DAY  # the longest that a simulated alert may fire
MAX_ITEMS = 100  # matchers, steps or tests

_FRONT_MATTER = re.compile(r"(\s*)---[ \t]*\n(.*?)^(?:---|\.\.\.)[ \t]*$", re.DOTALL | re.MULTILINE)


class RunbookFile(NamedTuple):
    """A parsed file whose keys have not been validated. Each value keeps its source and line."""

    name: str
    document: Document  # the front matter, with `title` and `text` added if the Markdown gives them

    @property
    def source(self) -> str:
        return self.document.source


def read_runbook(data: bytes | str, name: str, source: str, destinations: Collection[str]) -> Runbook:
    """Read a runbook that extends no other. Raises DocumentError with the line and the cause."""
    return build_runbook(resolve_extends(parse_runbook_file(data, name, source), {}, {}), destinations)


def parse_runbook_file(data: bytes | str, name: str, source: str) -> RunbookFile:
    if not re.fullmatch(r"\w[\w.-]{0,99}", name):
        raise DocumentError(source, 0, "the file's name is the runbook's; use letters, digits, '-' and '_'")
    if RunbookSet().get(name):
        raise DocumentError(source, 0, f"the name {name!r} is reserved for alerts that match no runbook")
    content = decode_text(data, source)
    if (front_matter := _FRONT_MATTER.match(content)) is None:
        raise DocumentError(source, 1, "a runbook starts with YAML front matter between two lines of ---")
    document = read_document(front_matter[2], source, first_line=front_matter[1].count("\n") + 2)
    if not isinstance(document.content, dict):
        raise document.build_error("the front matter must be keys and values, such as `title: GPU too hot`")
    for key in ("text", "source"):
        if document.get(key):
            raise document.build_error(
                f"{key} is not set here; the runbook's text goes under the second ---", key
            )
    if (name_key := document.get("name")) and name_key.text != name:
        raise name_key.build_error(f"name: a runbook is named by its file, here {name!r}; remove this key")
    text = content[front_matter.end() :].strip()
    heading = re.search(r"^# +(.+)", text, re.MULTILINE)
    defaults = {"name": name, "source": source, "text": text, "title": heading[1].strip() if heading else ""}
    return RunbookFile(name, _add_defaults(document, defaults))


def resolve_extends(
    file: RunbookFile, user_files: Mapping[str, RunbookFile], bundled_files: Mapping[str, RunbookFile]
) -> RunbookFile:
    """Return `file` with the keys that it inherits. Its own name means the bundled runbook."""
    chain, document = [file], file.document
    while (extends := chain[-1].document.get("extends")) is not None and extends.content is not None:
        if not (base_name := extends.text):
            raise extends.build_error("extends: expected the name of one runbook")
        user_base = None if base_name == chain[-1].name else user_files.get(base_name)
        if (base := user_base or bundled_files.get(base_name)) is None:
            suggestion = find_closest_match(
                base_name, [name for name in (*user_files, *bundled_files) if name != file.name]
            )
            hint = f"did you mean {suggestion!r}?" if suggestion else "`burnwarden runbooks` lists them"
            raise extends.build_error(f"extends: no other runbook is named {base_name!r}; {hint}")
        if base in chain:
            cycle = " extends ".join(link.name for link in (*chain, base))
            raise extends.build_error(f"extends: the runbooks form a cycle: {cycle}")
        # Test cases describe the base's alerts and steps, and an alias selects the text of one runbook.
        excluded_keys = ("tests",) if base.name == file.name else ("tests", "aliases")
        document = _merge_documents(document, base.document, excluded_keys)
        chain.append(base)
    return RunbookFile(file.name, document)


def build_runbook(file: RunbookFile, destinations: Collection[str]) -> Runbook:
    document = _add_defaults(file.document, {"title": file.name})
    for key in ("match", "steps", "tests"):
        if document.get(key, MAX_ITEMS):
            raise document.build_error(f"{key}: at most {MAX_ITEMS} in one runbook; split it", key)
    runbook = convert_document(document, Runbook)
    _validate_matchers(runbook, document)
    _validate_steps(runbook, document, destinations)
    for index, case in enumerate(runbook.tests):
        if case.firing_for > MAX_FIRING_SECONDS:
            raise document.build_error(
                f"tests[{index}].firing_for: at most {format_duration(MAX_FIRING_SECONDS)}",
                "tests",
                index,
                "firing_for",
            )
    if runbook.release.health:
        try:
            validate_health_query(runbook.release)
        except ValueError as error:
            raise document.build_error(f"release.health: {error}", "release", "health") from None
    return runbook


def _add_defaults(document: Document, defaults: Mapping[str, str]) -> Document:
    origin, line = document.origin, document.first_line
    values = {key: Document(origin, line, value, value) for key, value in defaults.items() if value}
    return Document(origin, line, values | document.content)


def _merge_documents(override: Document, base: Document, excluded_keys: Collection[str] = ()) -> Document:
    """Merge mappings key by key. Any other value of `override`, a list included, replaces that of `base`."""
    if not (isinstance(override.content, dict) and isinstance(base.content, dict)):
        return override
    merged = {key: value for key, value in base.content.items() if key not in excluded_keys}
    for key, value in override.content.items():
        merged[key] = _merge_documents(value, merged[key]) if key in merged else value
    return Document(override.origin, override.first_line, merged)


def _validate_matchers(runbook: Runbook, document: Document) -> None:
    if runbook.steps and not runbook.match:
        raise document.build_error("these steps can never run: there is no `match`", "steps")
    for index, matchers in enumerate(runbook.match):
        if runbook.cordons and matchers.matches({}):
            cause = "this matches alerts that have none of its labels, which is too wide for a cordon"
            raise document.build_error(f"match[{index}]: {cause}", "match", index)


def _validate_steps(runbook: Runbook, document: Document, destinations: Collection[str]) -> None:
    for index, step in enumerate(runbook.steps):
        for key, kinds in STEP_KINDS_BY_KEY.items():
            if step.do not in kinds and (value := document.get("steps", index, key)):
                raise value.build_error(
                    f"steps[{index}]: {key} is for {' or '.join(kinds)}, not for {step.do}"
                )
        if problem := STEP_DEFINITIONS[step.do].find_problem(step, runbook.steps[:index], destinations):
            keys = [problem.key] if problem.key else []
            location = ".".join([f"steps[{index}]", *keys])
            raise document.build_error(f"{location}: {problem.message}", "steps", index, *keys)
