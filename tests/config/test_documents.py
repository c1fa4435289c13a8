import json
import random
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Literal

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from msgspec import Meta, Struct

from burnwarden.domain.matchers import Matchers
from burnwarden.domain.runbooks.model import Runbook, StrictStruct
from burnwarden.domain.units import Duration, Share
from burnwarden.domain.yaml_conversion import convert_document
from burnwarden.domain.yaml_document import MAX_BYTES, DocumentError, read_document, read_documents


class Cat(StrictStruct, frozen=True, tag="cat", tag_field="type"):
    lives: Annotated[int, Meta(ge=1)] = 9


class Dog(StrictStruct, frozen=True, tag="dog", tag_field="type"):
    name: str

    def __post_init__(self):
        if self.name == "cat":
            raise ValueError("a dog needs another name")


class Sample(StrictStruct, frozen=True, kw_only=True):
    labels: dict[str, str] = {}  # noqa: RUF012
    names: tuple[str, ...] = ()
    pets: tuple[Cat | Dog, ...] = ()
    wait: Duration = Duration(5)
    share: Share | None = None
    match: Matchers | None = None
    file: Path | None = None
    armed: bool = False
    mode: Literal["wait", "evict"] = "wait"
    ratio: float = 0
    either: int | str | tuple[int, ...] = 0


def read_struct(text, kind=Sample):
    return convert_document(read_document(text, "f.yaml", directory=Path("/etc/b")), kind)


def test_values_are_plain_and_keep_their_lines():
    first, second = read_documents("a:\n  b: [1, 2.5, x]\n  c:\n    - on\n---\n---\nd: 2027-01-02\n", "f")
    assert first.value == {"a": {"b": [1, 2.5, "x"], "c": ["on"]}}
    assert second.value == {"d": "2027-01-02"}
    assert [
        first.get_line("a"),
        first.get_line("a", "c"),
        first.get_line("a", "c", 0),
        second.get_line("d"),
    ] == [1, 3, 4, 7]
    assert first.get_line("a", "b", "absent") == 2
    assert first.get("a", "absent") is None


def test_line_numbers_start_at_first_line_offset():
    with pytest.raises(DocumentError, match=r"^r\.md:3: "):
        convert_document(read_document("armed: true\nmode: x", "r.md", first_line=2), Sample)


def test_label_values_stay_as_they_were_written():
    labels = read_struct("labels: {xid: 079, driver: 535.10, up: True, country: no, 7: 1e3, none: }").labels
    assert labels == {"xid": "079", "driver": "535.10", "up": "True", "country": "no", "7": "1e3", "none": ""}


def test_each_type_is_read_from_its_text():
    sample = read_struct(
        "names: one\nwait: 1h30m\nshare: 7%\nmatch: '{xid=~\"48|79\"}'\nfile: ca.pem\narmed: yes\n"
        "ratio: '0.5'\npets: [{type: cat}, {type: dog, name: 12}]\neither: [1, 2]"
    )
    assert (sample.names, sample.wait, sample.share.to_count(100), sample.armed) == (("one",), 5400, 7, True)
    assert (sample.file, sample.ratio, sample.either) == (Path("/etc/b/ca.pem"), 0.5, (1, 2))
    assert sample.match.matches({"xid": "79"})
    assert sample.pets == (Cat(), Dog("12"))


def test_a_key_with_nothing_after_it_keeps_its_default():
    assert (
        read_struct("names:\nwait:\npets:\nlabels:\n")
        == read_struct("")
        == read_struct("# nothing\n")
        == Sample()
    )


def test_anchors_and_merges_are_followed():
    text = "a: &a {x: 1, y: 2}\nb: &b {y: 3, z: 4}\nc: {<<: [*a, *b], x: 5}\nd: *b"
    assert read_document(text, "f").value == yaml.safe_load(text)


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: text.encode("utf-8-sig"),
        lambda text: "\ufeff" + text.rstrip(),
    ],
)
def test_file_parses_identically_with_any_line_ending_or_bom(saved):
    document = read_document(saved("a: |\n  Zoë\n  ½\nb: 1\n"), "f")
    assert (document.value, document.get_line("b")) == ({"a": "Zoë\n½\n", "b": 1}, 4)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("armed: true\nmoed: wait", "f.yaml:2: unknown key 'moed'; did you mean 'mode'?"),
        ("zzz: 1", "f.yaml:1: unknown key 'zzz'; the valid keys are labels, names"),
        ("mode: evcit", "mode: expected one of wait, evict; did you mean 'evict'?"),
        ("\nwait: 10 minutes", "f.yaml:2: wait: '10 minutes' is not a duration"),
        ("share: 0.1", "neither a whole number of nodes nor a percentage"),
        ("ratio: 0,5", "ratio: expected a number"),
        ("ratio: nan", "ratio: expected a number"),
        ("armed:", "armed: a value is needed here"),
        ('match: {alertname="A"}', "match: expected one value, not a mapping; put text with {"),
        ("pets:\n- type: cat\n  lives: 0", "f.yaml:3: pets[0].lives: Expected `int` >= 1"),
        ("pets:\n- {type: cat}\n- type: dgo", "f.yaml:3: pets[1].type: expected one of cat, dog"),
        ("pets:\n- lives: 1", "f.yaml:2: pets[0]: 'type' is missing"),
        ("pets:\n- type: dog", "f.yaml:2: pets[0]: 'name' is missing"),
        ("pets:\n\n- {type: dog, name: cat}", "f.yaml:3: pets[0]: a dog needs another name"),
        ("pets:\n  type: cat", "pets: expected a list; start each item with '- '"),
        ("armed:true", "is a space missing after a colon?"),
        ("armed: true\narmed: false", "f.yaml:2: 'armed' is already set on line 1"),
        ("```yaml\narmed: true\n```", "remove the Markdown code fence"),
        ("labels:\n\ta: b", "indent with spaces, not tabs"),
        ("labels:\n\xa0\xa0a: b", "no-break space"),
        ("a: 'open\nb: 1\n", "that starts on line 1"),
        ("a: 1\n---\nb: 2", "f.yaml:3: a second YAML document"),
        ("a: !!python/object/apply:os.getcwd []", "unknown key 'a'"),
        ("a: &a [*a]", "this alias has no anchor above it"),
        ("a: 1\nb: é".encode("cp1252"), "f.yaml:2: this is not UTF-8 text"),
        ("a: 1".encode("utf-16"), "save the file as UTF-8"),
        ("a: 1\nb: \0", "f.yaml:2: there is a control character (U+0000)"),
    ],
)
def test_an_error_gives_the_line_and_the_cause(text, message):
    with pytest.raises(DocumentError) as raised:
        read_struct(text)
    assert message in str(raised.value)


def build_alias_chain(first, copies, levels):
    return f"a0: &a0 {first}\n" + "".join(
        f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * copies)}]\n" for n in range(1, levels)
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"#" * (MAX_BYTES + 1), "larger than 4 MiB"),
        ("[" * 1_000_000, "nest"),
        ("[" * 41 + "]" * 41, "nested more than 40 levels"),
        (build_alias_chain("x", 1, 60), "nested more than 40 levels"),
        (build_alias_chain("x", 10, 12), "with its aliases expanded"),
        (build_alias_chain("x" * 100_000, 10, 4), "with its aliases expanded"),
    ],
    ids=["size", "endless nesting", "nesting", "nesting by alias", "many values", "much text"],
)
def test_input_past_a_limit_is_rejected(text, message):
    with pytest.raises(DocumentError, match=message):
        read_document(text, "f")


WORDS = st.text(st.characters(categories=("L", "N", "P", "S", "Zs"), max_codepoint=0xFFFD), max_size=8)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-(10**20), 10**20) | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS.filter("<<".__ne__), inner, max_size=3),
    max_leaves=10,
)


@given(VALUES)
def test_json_reads_as_itself(value):
    assert read_document(json.dumps({"v": value}, ensure_ascii=False), "f").value == {"v": value}


def generate_mutations(sample, alphabet, count):
    rng = random.Random(7)
    for _ in range(count):
        text = sample
        for _ in range(rng.randint(1, 4)):
            offset = rng.randrange(len(text) + 1)
            text = text[:offset] + rng.choice(alphabet) + text[offset + rng.choice((0, 0, 1, 5)) :]
        yield text


def test_mutated_file_is_parsed_or_rejected_without_crash():
    sample = (
        "name: &n hot\ntitle: *n\nmatch: ['{alertname=\"Hot\"}']\npriority: 3\nfault: {cause: thermal}\n"
        "steps:\n  - do: cordon\n    after: 5m\n  - {do: page, to: [a], when: {contained: false}}\n"
        "tests:\n  - name: |\n      x\n    labels: {xid: 79}\n"
    )
    alphabet = [
        *"{}[]:,-&*!|>'\"#%@?\\ \t\n\r\0é\ud800\u2028",
        "",
        "<<: ",
        "---\n",
        "9" * 5000,
        "null",
        "\\U",
    ]
    outcomes = set()
    for text in generate_mutations(sample, alphabet, 4000):
        try:
            outcomes.add(type(read_struct(text, Runbook)))
        except DocumentError as error:
            assert error.line >= 1
            outcomes.add(DocumentError)
    assert outcomes == {Runbook, DocumentError}


def test_mutated_matcher_is_parsed_or_rejected():
    alphabet = [*"{}=!~,\"'\\()[]*+?|. \n\0é", "", "(?P<", "{1000}", "\\p{", "a" * 2000]
    read_ok = 0
    for text in generate_mutations('{alertname="A", xid=~"48|79", node!=gpu-1}', alphabet, 4000):
        try:
            matchers = Matchers(text)
        except ValueError:
            continue
        read_ok += 1
        labels = {"alertname": "A", "xid": "79", "node": "é\n"}
        assert not matchers.matches(labels) or all(matchers.allows_label(*label) for label in labels.items())
    assert 0 < read_ok < 4000


@pytest.mark.parametrize(("parse", "sample"), [(Duration.parse, "1d12h30m"), (Share, "12.5%")])
def test_mutated_quantity_is_parsed_or_rejected(parse, sample):
    alphabet = [*"0123456789smhdwy.-+e% \n\0٣²", "", "ms", "9" * 12, "9" * 30, "9" * 5000, "inf", "nan"]
    amounts = []
    for text in generate_mutations(sample, alphabet, 4000):
        with suppress(ValueError):
            parsed = parse(text)
            amounts.append(parsed.to_count(100) if parse is Share else parsed)
    assert amounts
    assert all(0 <= amount < 10**5000 for amount in amounts)


def test_a_struct_that_allows_other_keys_ignores_them():
    class Open(Struct):
        kind: str

    assert read_struct("kind: a\nextra: [1]", Open) == Open("a")
