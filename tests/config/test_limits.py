"""The commands reject oversized input while running under memory and CPU limits."""

import json
import os

import pytest

from tests.slo.samples import OPENSLO
from tests.support.programs import run_program
from tests.support.service import BURNWARDEN, clean_environment

ALIAS_EXPANSION_YAML = "a0: &a0 [x]\n" + "".join(
    f"a{n}: &a{n} [{f'*a{n - 1},' * 10}]\n" for n in range(1, 20)
)
RUNBOOK, SLO, DRILL = "runbooks/x.md", "slos/x.yaml", "drills/x.yaml"
SPARSE_FILE_BYTES = 4 << 30  # the file uses no disk space


def get_rejection_message(*args):
    # A CPU time limit stops a runaway loop regardless of machine load.
    caps = ("prlimit", f"--data={400 << 20}", "--cpu=20")
    result = run_program(*caps, *BURNWARDEN, *args, env=clean_environment(), check=False)
    assert (result.returncode, "Traceback" in result.stderr) == (1, False), result.stderr[-2000:]
    return result.stderr


def write_file(file, content):
    file.parent.mkdir(exist_ok=True)
    file.write_text(
        "" if content == SPARSE_FILE_BYTES else f"---\n{content}\n---\n" if file.suffix == ".md" else content
    )
    if content == SPARSE_FILE_BYTES:
        os.truncate(file, SPARSE_FILE_BYTES)
    return file


def build_slo_with_query(text):
    return OPENSLO.replace("sum(pulls_total)", text)


CASES = {
    "aliases": dict.fromkeys((RUNBOOK, SLO), (ALIAS_EXPANSION_YAML, "with its aliases expanded")),
    "size": dict.fromkeys((RUNBOOK, DRILL), (SPARSE_FILE_BYTES, "larger than 4 MiB")),
    "nesting": {
        RUNBOOK: ("[" * 10**6, "nest"),
        SLO: (build_slo_with_query("(" * 20_000 + "x" + ")" * 20_000), "nested"),
    },
    "length": {
        RUNBOOK: ("match: " + "a=~b," * 500_000, "longer than 10,000"),
        SLO: (build_slo_with_query('x{a=~"' + "a|" * 10**6 + 'b"}'), "longer than 100,000"),
    },
    "number": {
        RUNBOOK: ("steps:\n" + "- do: drain\n" * 60_000, "at most 100"),
        SLO: (OPENSLO + "    - target: 0.9\n" * 10_000, "length <= 100"),
    },
}


@pytest.mark.parametrize("limit", CASES)
def test_each_kind_of_file_is_rejected_by_name(tmp_path, limit):
    for name, (content, _) in CASES[limit].items():
        write_file(tmp_path / name, content)
    directories = {item.name: {"dir": item.name} for item in tmp_path.iterdir()}
    stderr = get_rejection_message(
        "check", "--config", write_file(tmp_path / "burnwarden.yaml", json.dumps(directories))
    )
    for name, (_, expected_text) in CASES[limit].items():
        assert any(name in line and expected_text in line for line in stderr.splitlines()), stderr


def test_configuration_alias_expansion_is_rejected(tmp_path):
    assert "with its aliases expanded" in get_rejection_message(
        "check", "--config", write_file(tmp_path / "c.yaml", ALIAS_EXPANSION_YAML)
    )


@pytest.mark.parametrize(
    ("content", "expected_text"),
    [(SPARSE_FILE_BYTES, "32 MiB"), ('{"x":' + "[" * 10**6, "depth")],
    ids=["size", "nesting"],
)
def test_oversized_replay_line_is_rejected(tmp_path, content, expected_text):
    assert expected_text in get_rejection_message(
        "replay", write_file(tmp_path / "alerts.jsonl", content), "--nodes", "1"
    )
