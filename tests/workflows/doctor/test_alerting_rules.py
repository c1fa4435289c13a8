"""The findings of `doctor` for user-defined alerting rules and ticket projects."""

import pytest

from tests.support.fakes.trackers import FakeGitHub, FakeJira
from tests.support.prometheus import Prometheus
from tests.support.waiting import wait_until
from tests.workflows.doctor.helpers import DoctorReport


def build_rule(name, expression="vector(0) > 1", **labels):
    return {"alert": name, "expr": expression, "labels": labels}


def test_each_alerting_rule_is_listed_with_its_runbook_and_steps(start):
    rules = [
        build_rule("Watchdog", severity="none"),
        build_rule("DatabaseDown", severity="P0"),
        build_rule("DiskFilling", severity="warning"),
        build_rule("PGXIDWraparound", severity="warning"),
        build_rule("IBPortDown", severity="error"),
        build_rule("OurGpuTooHot", severity="warning"),
        build_rule("OurEccErrors", severity="critical"),
        build_rule("Accelerator1", "DCGM_FI_DEV_ROW_REMAP_FAILED > 0", severity="info"),
        build_rule("GPUXidError", "DCGM_FI_DEV_XID_ERROR > 0", severity="critical"),
        build_rule("XidSummary", "max by (Hostname) (DCGM_FI_DEV_XID_ERROR) > 0", severity="warning"),
        build_rule("Tiered", severity="{{ $labels.tier }}"),
    ]
    prometheus = start(Prometheus(rules={"groups": [{"name": "ours", "rules": rules}]}))

    report = DoctorReport("--no-history", prometheus={"url": prometheus.url})

    details = {
        finding["check"]: finding["detail"] for finding in report.findings if finding["area"] == "alerts"
    }
    assert set(details) == {rule["alert"] for rule in rules}
    assert details["DatabaseDown"] == "no runbook, severity P0: page"
    assert details["DiskFilling"] == "no runbook, severity warning: ticket"
    assert details["IBPortDown"].startswith("runbook infiniband-link: cordon, ticket")
    assert details["GPUXidError"].startswith("an XID runbook, if")
    assert "templated labels severity" in details["Tiered"]
    assert [name for _, name in report.list_problems("alerts")] == [
        "Accelerator1",
        "OurGpuTooHot",
        "XidSummary",
    ]
    assert "extends: NAME" in report.get_messages("warning", "OurGpuTooHot")
    assert "extends: NAME" in report.get_messages("note", "OurEccErrors")
    assert "only your own alerts cordon nodes: IBPortDown" in report.get_messages("note", "rules")
    assert "not loaded: burnwarden-s" in report.get_messages("failed", "rules")
    assert "burnwarden-gates" not in report.get_messages("failed", "rules")


@pytest.mark.parametrize(
    ("fake", "wrong_setting", "message"),
    [
        (FakeJira, {"project": "OPZ"}, "project OPZ does not exist"),
        (FakeJira, {"issue_type": "Incident"}, "no issue type 'Incident'; it has Task"),
        (FakeGitHub, {"repository": "fleet/typo"}, "repository fleet/typo does not exist"),
    ],
)
def test_missing_ticket_project_fails(start, fake, wrong_setting, message):
    tracker = start(fake())
    correct, wrong = (
        tracker.build_config() | {"name": "correct"},
        tracker.build_config() | wrong_setting | {"name": "wrong"},
    )

    report = DoctorReport(destinations=[correct, wrong])

    assert (report.exit_code, report.list_problems("destinations")) == (1, [("failed", "wrong")])
    assert message in report.get_messages("failed", "wrong")
    assert report.get_messages("ok", "correct")


def test_health_query_that_no_node_passes_is_flagged(start, kubernetes, scrape_target, tmp_path):
    kubernetes.add_nodes(3)
    scrape_target.text = 'fan_rpm{node="gpu-0001"} 900\nfan_rpm{node="gpu-0002"} 4000\n'
    prometheus = start(Prometheus(targets={"fans": scrape_target.url}))
    wait_until(lambda: prometheus.query_value("count(fan_rpm)"))
    queries = {"valid": "fan_rpm) > bool 1000", "strict": "fan_rpm) > bool 9000", "typo": "fan_rmp) > bool 1"}
    for name, query in queries.items():
        release = f"release: {{per: node, health: 'on_node({query}'}}"
        (tmp_path / f"{name}.md").write_text(f"---\nextends: gpu-thermal\n{release}\n---\n")

    report = DoctorReport(
        "--no-history",
        prometheus={"url": prometheus.url},
        kubernetes=kubernetes.config,
        runbooks={"dir": str(tmp_path), "bundled": False},
    )

    assert "valid passes on gpu-0002" in report.get_messages("ok", "health query")
    assert "strict passes on none of 3 nodes" in report.get_messages("warning", "health query")
    assert "typo passes on none of 3 nodes" in report.get_messages("warning", "health query")
