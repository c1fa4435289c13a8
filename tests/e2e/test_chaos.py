"""A short form of `make chaos`, and proof that each of its checks can fail."""

import pytest

from benchmarks.chaos import checks, repair_checks
from benchmarks.chaos.harness import Sent
from benchmarks.chaos.observations import DeliveredNotification, Observations
from benchmarks.chaos.observers import Change
from benchmarks.chaos.run import run_chaos
from benchmarks.chaos.sabotage import SABOTAGES
from tests.support.automation import NO_REBOOT, TaskRun


def test_the_guarantees_hold_under_faults():
    report = run_chaos(alerts=2000, faults=12, seconds=20, seed=1, recovery=180)
    assert {name: findings[:5] for name, findings in report.violations.items() if findings} == {}
    assert report.faults.total() == 12


def list_uncaught(violations):
    return [
        name
        for name, sabotage in SABOTAGES.items()
        if not any(map(sabotage.is_victim, violations[sabotage.check]))
    ]


def test_each_sabotage_is_caught_by_its_own_check_on_its_own_victims():
    violations = run_chaos(
        alerts=500,
        faults=0,
        seconds=12,
        seed=1,
        recovery=120,
        sabotage=tuple(SABOTAGES),
        should_stop=lambda findings: not list_uncaught(findings),
    ).violations

    assert list_uncaught(violations) == []
    assert violations.keys() == {sabotage.check for sabotage in SABOTAGES.values()}
    # The run is cut short, so these two also list work that would have been finished.
    del violations[checks.STUCK], violations[checks.OPEN_TICKETS]
    for check, findings in violations.items():
        check_sabotages = [sabotage for sabotage in SABOTAGES.values() if sabotage.check == check]
        assert [
            finding
            for finding in findings
            if not any(sabotage.is_victim(finding) for sabotage in check_sabotages)
        ] == []


class Scenario(Observations):
    """A valid run that the cases modify: one paged alert, one aggregated alert, and one cordoned node."""

    def __init__(self):
        super().__init__(100, {}, {}, {}, {}, {}, {}, [], [], {f"gpu-{n}" for n in range(20)}, {"gpu-0"}, [])
        self.changes.append(Change("gpu-0", True, 0, 0, {}))
        self.add_incident(1, "alert", "Loud", alertname="Loud", severity="critical")
        self.add_notification(1, "page")
        self.add_incident(2, "alert", "Flood", alertname="Flood", severity="warning")
        self.add_action(2, "ticket", state="folded", folded_into=3, claims=0)
        self.add_incident(3, "storm", "Flood")
        self.add_notification(3, "ticket")
        self.cordon(4, "gpu-1", at=12)

    def add_incident(self, incident_id, kind, subject, **labels):
        """The alert fires at 10 and ends at 20. Each copy is sent, stored and acknowledged 1 s apart."""
        times = {"opened_at": 12, "closed_at": 22, "alerts": {}}
        self.incidents[incident_id] = {
            "id": incident_id,
            "key": incident_id,
            "kind": kind,
            "subject": subject,
        } | times
        if labels:
            self.sent[subject] = Sent(labels, 10, 20)
            self.incidents[incident_id]["alerts"][subject] = {"since": 12, "ended_at": 22}
            self.forwarded |= {(subject, "firing"): 11, (subject, "resolved"): 21}
            self.acknowledged |= {(subject, "firing"): 13, (subject, "resolved"): 23}

    def add_action(self, incident_id, kind, **overrides):
        action = {
            "incident": incident_id,
            "kind": kind,
            "verb": "raise",
            "topic": kind,
            "destination": "fake",
        }
        outcome = {"state": "done", "result": "", "finished_at": 14, "claims": 1, "failures": 0}
        self.actions.setdefault(incident_id, []).append(action | outcome | overrides)

    def add_notification(self, incident_id, kind, **overrides):
        self.add_action(incident_id, kind, **overrides)
        self.add_action(incident_id, kind, verb="resolve", **overrides)
        self.add_delivery(incident_id, kind, overrides.get("topic", ""))

    def add_delivery(self, incident_id, kind, key="", *, open=False):
        self.notifications.append(DeliveredNotification(kind, incident_id, f"{incident_id}{key}", 14, open))

    def cordon(self, incident_id, node, *, at, seen_at=None, **labels):
        self.add_incident(incident_id, "node", node, node=node, **labels)
        self.add_action(incident_id, "cordon")
        self.changes.append(Change(node, True, at, seen_at or at, {"burnwarden/incident": str(incident_id)}))

    def cordon_more(self, count, *, every, late=0, **labels):
        for n in range(1, count + 1):
            self.cordon(4 + n, f"gpu-{1 + n}", at=12 + n * every, seen_at=max(late, 12 + n * every), **labels)

    def record(self, **times):
        self.incidents[1]["alerts"]["Loud"].update(times)

    def reorder_resolution(self, *, resolution_sent_at):
        self.record(since=12.5, ended_at=12.5)
        self.sent["Loud"].ended_at = 11
        self.forwarded["Loud", "resolved"] = resolution_sent_at
        del self.actions[1], self.notifications[0]

    def skip_page(self, **outcome):
        self.actions[1][0].update(state="skipped", **outcome)

    def retry_with_duplicate(self, *, open):
        self.actions[3][0]["claims"] = 2
        self.add_delivery(3, "ticket", open=open)

    def add_successor(self, incident_id, **changes):
        self.incidents[9] = (
            self.incidents[incident_id] | {"id": 9, "opened_at": 30, "closed_at": 31} | changes
        )

    def list_findings(self):
        return [finding for findings in checks.find_violations(self).values() for finding in findings]


VALID_SCENARIOS = {
    "no violation": lambda s: None,
    "a resolution that overtook its alert": lambda s: s.reorder_resolution(resolution_sent_at=12),
    "a ticket that failed until its incident closed": lambda s: s.add_action(
        4, "ticket", state="skipped", failures=1, finished_at=23
    ),
    "a storm that grew": lambda s: s.add_action(3, "ticket"),
    "a page raised again after its resolution": lambda s: (
        s.add_notification(4, "page"),
        s.add_notification(4, "page"),
    ),
    "a second page on another topic": lambda s: (
        s.add_notification(4, "page"),
        s.add_notification(4, "page", topic="drain"),
    ),
    "a closed duplicate after a retry": lambda s: s.retry_with_duplicate(open=False),
    "cordons that were seen late": lambda s: s.cordon_more(5, every=11, late=90),
    "faults that kill jobs in the reserve": lambda s: s.cordon_more(8, every=11, xid="79"),
}
INVALID_SCENARIOS = {
    "not stored": lambda s: s.incidents[1]["alerts"].clear(),
    "known only as resolved": lambda s: s.reorder_resolution(resolution_sent_at=14),
    "recorded only after it was acknowledged": lambda s: s.record(since=15),
    "still stored as firing": lambda s: s.record(ended_at=30),
    "stored as resolved while firing": lambda s: s.record(ended_at=15),
    "answered with 400": lambda s: s.rejected.update({("Loud", "firing"): 400}),
    "holds another subject's alert": lambda s: s.incidents[1]["alerts"].update(s.incidents.pop(2)["alerts"]),
    "caused no ticket": lambda s: s.actions.pop(2),
    "caused no action": lambda s: s.actions.pop(4),
    "open together with": lambda s: s.add_successor(4, key="another", opened_at=15),
    "has no alert that an earlier one lacked": lambda s: s.add_successor(4),
    "1 ticket done, and 0 arrived": lambda s: (s.notifications.pop(), s.add_notification(4, "ticket")),
    "aggregated into no storm": lambda s: s.incidents[3].update(closed_at=13),
    "page was skipped": lambda s: s.skip_page(failures=1, finished_at=23),
    "ticket was skipped": lambda s: s.add_action(4, "ticket", state="skipped", finished_at=23),
    "every ticket: none arrived": lambda s: (
        s.actions[3][0].update(state="skipped", failures=1, finished_at=23),
        s.notifications.pop(),
    ),
    "raised 2 times": lambda s: s.add_notification(1, "page", topic="another"),
    "1 page sent, under 2 keys": lambda s: s.add_delivery(1, "page", "another"),
    "0 ticket sent, under 1 keys": lambda s: s.add_delivery(2, "ticket"),
    "paged again": lambda s: s.add_delivery(1, "page"),
    "should have been closed": lambda s: s.retry_with_duplicate(open=True),
    "no lost attempt accounts for": lambda s: s.add_delivery(3, "ticket"),
    "its ticket is open": lambda s: (s.notifications.pop(), s.add_delivery(3, "ticket", open=True)),
    "never written": lambda s: (s.cordon_more(1, every=1), s.changes.pop()),
    "cpu-1: is no GPU node with a fault": lambda s: s.cordon(5, "cpu-1", at=12),
    "gpu-2: is no GPU node with a fault": lambda s: s.cordon(5, "gpu-2", at=5),
    "made 7 out and 6 new": lambda s: s.cordon_more(5, every=1),
    "made 11 out and 1 new": lambda s: s.cordon_more(9, every=11, xid="79"),
    "kept for faults that kill jobs": lambda s: s.cordon_more(7, every=11),
    "was uncordoned": lambda s: s.changes.append(Change("gpu-0", False, 0, 30, {})),
    "was marked": lambda s: s.changes.append(Change("gpu-0", True, 0, 30, {"burnwarden/incident": "1"})),
}


@pytest.mark.parametrize("case", VALID_SCENARIOS)
def test_checker_accepts_valid_scenario(case):
    VALID_SCENARIOS[case](scenario := Scenario())
    assert scenario.list_findings() == []


@pytest.mark.parametrize("finding", INVALID_SCENARIOS)
def test_checker_reports_violation(finding):
    INVALID_SCENARIOS[finding](scenario := Scenario())
    assert [finding in item for item in scenario.list_findings()] == [True]


@pytest.mark.parametrize(
    ("outcomes", "returned_at", "missing"),
    [
        ({"reboot": "succeeded", "load-test": "succeeded"}, 30, None),
        ({"reboot": "succeeded", "load-test": "succeeded"}, 12, "a passed load test"),
        ({"reboot": "succeeded", "load-test": "inconclusive"}, 30, "a passed load test"),
        ({"load-test": "succeeded", "reboot": "succeeded"}, 30, "a passed load test"),
        ({"reboot": NO_REBOOT, "load-test": "succeeded"}, 30, "an actual reboot"),
    ],
)
def test_checker_requires_a_repair_and_then_a_passed_load_test(outcomes, returned_at, missing):
    runs = [
        TaskRun(index, task, "gpu-1", {"incident": 1}, outcome, 10 * index, reported_at=10 * index + 5)
        for index, (task, outcome) in enumerate(outcomes.items())
    ]
    changes = [Change("gpu-1", True, 0, 0, {}), Change("gpu-1", False, 0, returned_at, {})]
    violations = repair_checks.find_violations(
        repair_checks.RepairObservations(runs, {"gpu-1"}, {}, {}), changes
    )
    assert [missing in finding for finding in violations[repair_checks.UNPROVEN_RETURNS]] == [True] * bool(
        missing
    )
