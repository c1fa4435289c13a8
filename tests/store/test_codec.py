"""The document codec, and the schemas that protect stored documents from changes to the domain types."""

from typing import Literal

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import Struct, defstruct, field

from burnwarden.store import codec, incidents, outbox
from burnwarden.store.codec import Codec, NewerFormatError, UndecodableError
from burnwarden.store.upgrades import CURRENT_FORMAT, UPGRADES, Upgrade
from tests.store.schemas import (
    build_schema,
    find_incompatibilities,
    list_breaking_changes,
    list_document_types,
    list_lenient_structs,
    read_schemas,
)

DOCUMENT_TYPES = {name.replace(" ", "_"): value for name, value in list_document_types().items()}
RELEASED_SCHEMAS = [
    (index, name) for index in range(1, CURRENT_FORMAT) for name in sorted(read_schemas(index))
]


@pytest.mark.parametrize(("format_number", "name"), RELEASED_SCHEMAS)
def test_current_type_reads_every_released_format(format_number, name):
    assert name in DOCUMENT_TYPES, f"the document {name} is no longer read; its codec name is stored data"
    upgrades = [upgrade for upgrade in UPGRADES.get(name, ()) if upgrade.from_format >= format_number]
    changed_paths = [path for upgrade in upgrades for path in upgrade.changed_paths]
    problems = find_incompatibilities(
        read_schemas(format_number)[name], build_schema(DOCUMENT_TYPES[name]), changed_paths
    )
    assert not problems, (
        f"stored {name} documents of format {format_number} would be misread: {'; '.join(problems)}. "
        "Pin the stored name with msgspec.field(name=...), or add an Upgrade in store/upgrades.py"
    )


def test_current_schema_files_match_the_types():
    expected = {name: build_schema(document_type) for name, document_type in DOCUMENT_TYPES.items()}
    assert read_schemas(CURRENT_FORMAT) == expected, (
        "a stored document has changed. If you only renamed a field, pin its stored name with "
        "msgspec.field(name=...); otherwise run `make schemas`"
    )


def test_every_stored_struct_rejects_unknown_keys():
    lenient = {name for item in DOCUMENT_TYPES.values() for name in list_lenient_structs(item)}
    assert not lenient, f"add forbid_unknown_fields=True to {', '.join(sorted(lenient))}"


HOLD, PHASE = ("kept_by", str, ""), ("phase", Literal["out", "held"], "out")


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ([("held_by", str, field(default="", name="kept_by")), PHASE], []),
        ([PHASE, HOLD, ("added", int, 0)], []),
        ([("held_by", str, ""), PHASE], ["$.kept_by was removed or renamed"]),
        ([("kept_by", str, "x"), PHASE], ["$.kept_by changed its default from '' to 'x'"]),
        ([("kept_by", str), PHASE], ["$.kept_by has lost its default"]),
        ([HOLD, ("phase", Literal["out", "blocked"], "out")], ["$.phase no longer accepts =held"]),
        ([("added", int), HOLD, PHASE], ["$.added is new and has no default"]),
    ],
)
def test_schema_comparison_reports_incompatible_changes(fields, expected):
    old, new = build_schema(defstruct("Old", [HOLD, PHASE])), build_schema(defstruct("New", fields))
    assert find_incompatibilities(old, new) == expected
    assert find_incompatibilities(old, new, ["kept_by", "phase", "added"]) == []


def test_regenerating_the_schemas_cannot_hide_a_renamed_field():
    stored_schemas = {"sample": build_schema(defstruct("Old", [HOLD]))}
    renamed, extended = defstruct("New", [("held_by", str, "")]), defstruct("New", [HOLD, PHASE])
    assert list_breaking_changes(stored_schemas, {"sample": renamed}) == [
        "sample: $.kept_by was removed or renamed"
    ]
    assert list_breaking_changes(stored_schemas, {"sample": extended}) == []
    assert list_breaking_changes(stored_schemas, {})


def test_schema_comparison_reports_reordered_array_elements():
    fields = [("actor", str), ("text", str)]
    old, new = (build_schema(defstruct("Entry", item, array_like=True)) for item in (fields, fields[::-1]))
    assert "$[0] was the element actor and is now text" in find_incompatibilities(old, new)


class Sample(Struct, omit_defaults=True, forbid_unknown_fields=True):
    held_by: str = ""


@pytest.fixture
def sample_codec(monkeypatch):
    def rename_key(document):
        document["held_by"] = document.pop("kept_by")

    monkeypatch.setattr(codec, "CODECS", {})
    monkeypatch.setattr(codec, "UPGRADES", {"sample": [Upgrade(1, rename_key, ("kept_by",))]})
    return Codec("sample", Sample)


def test_only_documents_of_an_older_format_are_upgraded(sample_codec):
    assert sample_codec.decode(b'{"kept_by":"sre"}') == Sample("sre")
    for document in (Sample(), Sample("sre")):
        assert sample_codec.decode(sample_codec.encode(document)) == document
    assert sample_codec.decode(b'{ "held_by": "sre", "$format": %d }' % CURRENT_FORMAT) == Sample("sre")


def test_failing_upgrade_makes_the_document_undecodable(sample_codec):
    with pytest.raises(UndecodableError, match="upgrade from format 1"):
        sample_codec.decode(b"{}")


@pytest.mark.parametrize("format_number", [CURRENT_FORMAT + 1, CURRENT_FORMAT * 10])
def test_newer_format_is_rejected(format_number):
    with pytest.raises(NewerFormatError, match=f"format {format_number}"):
        outbox.CODEC.decode(b'{"$format":%d,"kind":"page","reason":""}' % format_number)


@pytest.mark.parametrize("header", [b"", b'"$format":%d,' % CURRENT_FORMAT])
def test_unknown_nested_key_is_rejected(header):
    document = b'{%s"key":"node/a","kind":"node","subject":"a","opened_at":1,"node":{"surprise":1}}' % header
    with pytest.raises(UndecodableError, match="surprise"):
        incidents.CODEC.decode(document)


@given(st.integers(0, 60), st.binary(max_size=4))
def test_corrupt_bytes_raise_only_undecodable_error(offset, noise):
    document = b'{"$format":2,"kind":"page","reason":"hot","include":[]}'
    try:
        action = outbox.CODEC.decode(document[:offset] + noise + document[offset + 1 :])
    except UndecodableError:
        return
    assert outbox.CODEC.decode(outbox.CODEC.encode(action)) == action
