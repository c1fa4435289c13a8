import pytest

from burnwarden.config.runbooks import load_library
from burnwarden.config.settings import RunbookSettings, Settings
from burnwarden.domain.runbooks.model import Case
from burnwarden.domain.yaml_document import DocumentError
from burnwarden.simulation.explain import simulate_alert
from burnwarden.simulation.runbook_tests import run_runbook_tests

BUNDLED = load_library(RunbookSettings(), ())
THERMAL = BUNDLED.get("gpu-thermal")


@pytest.fixture
def load_files(tmp_path):
    def write_and_load(files, **settings):
        for name, content in files.items():
            (tmp_path / f"{name}.md").write_text(content)
        return load_library(RunbookSettings(dir=tmp_path, **settings), ())

    return write_and_load


@pytest.mark.parametrize("bundled", [True, False])
def test_runbook_with_only_a_matcher_inherits_everything_else(load_files, bundled):
    library = load_files(
        {"hot": "---\nextends: gpu-thermal\nmatch: '{alertname=TooHot}'\n---\n"}, bundled=bundled
    )
    runbook = library.match({"alertname": "TooHot"})
    assert (runbook.name, runbook.title, runbook.text) == ("hot", THERMAL.title, THERMAL.text)
    assert (runbook.steps, runbook.fault, runbook.release) == (THERMAL.steps, THERMAL.fault, THERMAL.release)
    assert [outcome for outcome in run_runbook_tests(library, Settings()) if outcome.problem] == []


@pytest.mark.parametrize("base", [runbook.name for runbook in BUNDLED.runbooks if runbook.cordons])
def test_every_cordoning_runbook_cordons_under_another_alert_name(load_files, base):
    library = load_files({"mine": f"---\nextends: {base}\nmatch: '{{alertname=Mine}}'\n---\n"})
    case = Case(name="", labels={"alertname": "Mine", "node": "gpu-1"})
    assert "cordon" in simulate_alert(case, library, Settings()).done


def test_mappings_merge_by_key_and_lists_are_replaced(load_files):
    library = load_files(
        {
            "gpu-thermal": "---\nextends: gpu-thermal\nrelease: {soak: 5m}\n---\n",
            "quiet": "---\nextends: gpu-thermal\nmatch: '{a=b}'\nsteps: [{do: cordon}]\n---\n# Quiet\nOurs.",
        }
    )
    assert library.match({"alertname": "GpuThermalHeadroomCritical"}).release.soak == 300
    quiet = library.get("quiet")
    assert (quiet.release.soak, quiet.release.health) == (300, THERMAL.release.health)
    assert (quiet.title, quiet.text, [step.do for step in quiet.steps]) == (
        "Quiet",
        "# Quiet\nOurs.",
        ["cordon"],
    )


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (
            {"a": "gpu-thermel"},
            r"a.md:2: extends: no other runbook is named 'gpu-thermel'; did you mean 'gpu-thermal'",
        ),
        ({"a": "a"}, "no other runbook is named 'a'"),
        ({"a": "b", "b": "c", "c": "b"}, "cycle: a extends b extends c extends b"),
        ({"a": "[b, c]"}, "expected the name of one runbook"),
    ],
)
def test_invalid_extends_is_rejected_with_its_cause(load_files, files, message):
    with pytest.raises(DocumentError, match=message):
        load_files({name: f"---\nextends: {base}\n---\n" for name, base in files.items()})
