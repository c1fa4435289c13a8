import pytest
from hypothesis import given, settings

from burnwarden.config.runbooks import load_library
from burnwarden.config.settings import RunbookSettings
from burnwarden.domain.matchers import Matchers
from burnwarden.domain.promql import parse_query
from burnwarden.domain.runbooks.health_query import build_health_query
from burnwarden.domain.runbooks.parser import read_runbook
from burnwarden.domain.yaml_document import DocumentError
from burnwarden.slo.gates import FATAL_XIDS, QUIET_XIDS
from burnwarden.slo.generate import build_rule_groups
from burnwarden.slo.rules import Alert
from burnwarden.slo.timing import Timing
from tests.slo.promtool import BUNDLED
from tests.support.mutations import generate_mutations

LIBRARY = load_library(RunbookSettings(), ())
FAN = """\
---
match: '{alertname="FanFailed"}'
fault: {cause: thermal, hardware: true}
steps:
  - do: cordon
  - do: drain
    deadline: 6h
  - do: ticket
    to: repairs
    when: {labels: '{severity=~"warning|critical"}'}
release:
  per: node
  health: on_node(fan_rpm{slot!="spare"}) > bool 1000
tests:
  - name: it cordons
    labels: {alertname: FanFailed, node: a, slot: 07}
    expect: [cordon, drain]
---
# Ventilateur arrêté

Swap it.

---

Then check.
"""


def read_fan_runbook(text):
    return read_runbook(text, "fan", "fan.md", ["oncall", "repairs"])


@pytest.mark.parametrize(
    "text", [FAN, ("\ufeff\n" + FAN.replace("---", "--- ", 1)).replace("\n", "\r\n").encode()]
)
def test_runbook_loads_with_bom_and_crlf(text):
    runbook = read_fan_runbook(text)
    assert (runbook.name, runbook.title, runbook.source) == ("fan", "Ventilateur arrêté", "fan.md")
    assert runbook.text == "# Ventilateur arrêté\n\nSwap it.\n\n---\n\nThen check."
    assert [(step.do, step.to) for step in runbook.steps] == [
        ("cordon", ()),
        ("drain", ()),
        ("ticket", ("repairs",)),
    ]
    assert (runbook.steps[1].deadline, runbook.tests[0].labels["slot"]) == (6 * 3600, "07")


@pytest.mark.parametrize(
    ("old", "new", "line", "cause"),
    [
        ("---\nmatch", "match", 1, "front matter"),
        ("fault:", "falt:", 3, "did you mean 'fault'"),
        ("fault:", "name: other\nfault:", 3, "named by its file"),
        ("fault:", "source: bundled\nfault:", 3, "not set here"),
        ("do: cordon", "do: cordonn", 5, "did you mean 'cordon'"),
        ("do: cordon", "do: page", 6, "needs a cordon"),
        ("do: drain", "do: page", 7, "deadline is for drain"),
        ("to: repairs", "to: repair", 9, "did you mean 'repairs'"),
        ("warning|critical", "(", 10, "RE2"),
        ('alertname="FanFailed"', 'alertname!="Other"', 2, "too wide"),
        ("match: '{alertname=\"FanFailed\"}'", "", 4, "can never run"),
        ("> bool 1000", "> bool", 13, "not valid PromQL"),
        ("on_node(fan", "max(fan", 13, "does not name the node"),
        ('slot!="spare"', 'host="$node"', 13, "its own quotes"),
        ('on_node(fan_rpm{slot!="spare"})', "rate(on_node(fan)[5m])", 13, "with a step"),
    ],
)
def test_invalid_runbook_is_rejected_with_line_and_cause(old, new, line, cause):
    with pytest.raises(DocumentError, match=f"^fan.md:{line}: .*{cause}"):
        read_fan_runbook(FAN.replace(old, new))


def test_a_title_from_the_heading_has_no_trailing_space():
    assert read_fan_runbook("---\n---\n# Fan  \nSwap it.").title == "Fan"


@settings(max_examples=500)
@given(generate_mutations([FAN]))
def test_mutated_runbook_is_rejected_with_line_or_usable(text):
    try:
        runbook = read_fan_runbook(text)
    except DocumentError as error:
        assert error.line
        return
    if runbook.release.health:
        parse_query(build_health_query(runbook.release, ["gpu-1"]))


def test_a_config_map_adds_to_and_replaces_the_bundled_runbooks(tmp_path):
    (tmp_path / "..2027_01_02").mkdir()
    (tmp_path / "..data").symlink_to("..2027_01_02")
    for name, text in {"fan.md": FAN, "gpu-thermal.md": "---\n---\nOurs.", "README.md": "Notes."}.items():
        (tmp_path / "..data" / name).write_text(text)
        (tmp_path / name).symlink_to(f"..data/{name}")
    library = load_library(RunbookSettings(dir=tmp_path), ["repairs"])
    assert len(library.runbooks) == len(LIBRARY.runbooks) + 1
    assert (
        library.match({"alertname": "GpuThermalHeadroomCritical", "severity": "critical"}).name
        == "default-page"
    )
    custom_only = load_library(RunbookSettings(dir=tmp_path, bundled=False), ["repairs"])
    assert [runbook.name for runbook in custom_only.runbooks] == ["fan", "gpu-thermal"]


def test_a_missing_directory_and_two_files_of_one_name_are_rejected(tmp_path):
    with pytest.raises(DocumentError, match="cannot read the directory"):
        load_library(RunbookSettings(dir=tmp_path / "typo"), ())
    for team in ("a", "b"):
        (tmp_path / team).mkdir()
        (tmp_path / team / "fan.md").write_text(FAN)
    with pytest.raises(DocumentError, match="has the same name"):
        load_library(RunbookSettings(dir=tmp_path), ["repairs"])


def test_runbooks_and_rules_agree_on_every_xid_class():
    fatal = {46, 48, 54, 62, 64, 74, 79, 95, 109, 110, 119, 120, 136, 140, 143, 151, 155, 156, 158}
    application = {
        8,
        11,
        13,
        25,
        31,
        32,
        39,
        40,
        41,
        60,
        *range(68, 73),
        75,
        76,
        77,
        80,
        *range(82, 87),
        88,
        89,
    }
    application |= {94, *range(96, 106), *range(126, 136), 139}
    harmless = {37, 38, 43, 44, 63, 66, 67, 92, 93, 106, 107, 121, 137, 141, 152, 153, 157, 160, 161}
    for code in range(1, 200):
        for label in ("xid", "err_code"):
            runbook = LIBRARY.match({"alertname": "GpuXidError", "severity": "critical", label: str(code)})
            assert runbook.cordons == (code in fatal), code
            assert (not runbook.steps) == (code in application | harmless), code
        for pattern, codes in ((FATAL_XIDS, fatal), (QUIET_XIDS, application | harmless | {45})):
            assert Matchers(f'xid=~"{pattern}"').matches({"xid": str(code)}) == (code in codes), code


def test_only_job_killing_faults_evict():
    evicting = [r for r in LIBRARY.runbooks if any(step.mode == "evict" for step in r.steps)]
    assert {runbook.name for runbook in evicting} == {
        "xid-fallen-off-bus",
        "xid-gpu-reset",
        "xid-memory-or-nvlink",
    }


def test_every_generated_alert_has_a_runbook_and_a_ticket_only_slo_reaches_no_page():
    quiet = {slo.name for slo in BUNDLED.slos if not slo.may_page}
    for group in build_rule_groups(BUNDLED, Timing(), parts=("gates", "slos")):
        for alert in (rule for rule in group.rules if isinstance(rule, Alert)):
            series_labels = {"xid": "79"} if "Xid" in alert.name else {}
            runbook = LIBRARY.match({"alertname": alert.name, **series_labels, **alert.labels})
            assert runbook.text, alert.name
            if alert.labels.get("slo") in quiet:
                assert {step.do for step in runbook.steps} == {"ticket"}, alert.name


@pytest.mark.parametrize(
    ("annotation", "texts"),
    [
        ("gpu-health-gating: cordon the node", ["gpu-health-gating"]),
        ("runbook-mfu-regression / gpu-health-gating: look", ["mfu-regression", "gpu-health-gating"]),
        ("review quota and capacity: cloud-neoclouds-cost", ["queue-wait"]),
    ],
)
def test_annotations_of_handwritten_rules_select_runbook_texts(annotation, texts):
    assert [
        runbook.name for runbook in LIBRARY.list_displayed_runbooks("default-page", {"runbook": annotation})
    ] == texts
