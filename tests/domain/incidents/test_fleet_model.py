"""A stateful model of one fleet. It checks the five node safety rules against its own record of events.

1. Every write satisfies the guards, the pause and the health evidence at the time of the write.
2. A hardware fault stays on record until a repair, an operator's release or a replacement.
3. A controller's uncordon is reverted once, and a schedulable node with a hardware fault pages.
4. An override covers only the occurrences that were firing, and a reboot is no relapse.
5. A command is refused if the question or the state that it names has changed.
"""

from collections import Counter
from contextlib import suppress

import msgspec
import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test
from msgspec import structs

from burnwarden.domain.errors import RejectedError
from burnwarden.domain.incidents import alert_state, events, nodes, registrations, releases, versions
from burnwarden.domain.incidents.model import Incident
from burnwarden.domain.incidents.subjects import BLOCKED_CORDONS
from burnwarden.domain.nodes import guards
from burnwarden.domain.policy import Guards, Lemons
from burnwarden.domain.units import HOUR, MINUTE, Share
from tests.domain.incidents.harness import OFF_THE_BUS, THERMAL, Cluster, list_gpu_nodes

MAX_OUT, MAX_NEW, WINDOW_SECONDS = 3, 2, 10 * MINUTE
MIN_SOAK_SECONDS, RECENT_BOOT_SECONDS = 15 * MINUTE, 15 * MINUTE
FAULTS = {"thermal": THERMAL, "xid": OFF_THE_BUS}
NOT_READY = {"alertname": "GpuNodeNotReady", "severity": "critical"}
SPARE_NODES = list_gpu_nodes(3, 6)  # cordoned by others to fill the guards
node_names = st.sampled_from(list_gpu_nodes(3))
fault_names = st.sampled_from(sorted(FAULTS))


class UnreliableCluster(Cluster):
    """Queues node writes while the API is down, and reports each write to `on_write` before it applies."""

    def __init__(self, on_write):
        limits = Guards(max_out=Share(MAX_OUT), max_new=Share(MAX_NEW))
        super().__init__(6, guards=limits, lemons=Lemons(strikes=1000))
        self.context.recheck_every = 10 * MINUTE
        self.is_api_down, self.queued_writes, self._on_write = False, [], on_write
        self.withdrawal_counts, self._questions = Counter(), {}  # by node, for the release question
        for node in list(self.fleet.nodes.values()):
            self.fleet.put(structs.replace(node, machine_id=f"machine-{node.name}", boot_id="first"))

    def on_decision(self, decision):
        name, question = decision.incident.subject, decision.incident.pending_approvals.get("release")
        self.withdrawal_counts[name] += question != self._questions.get(name)
        self._questions[name] = question

    def write_node(self, incident, action, *, is_delayed=False):
        if self.is_api_down:
            self.queued_writes.append((incident, action))
            return
        put = self.fleet.put
        self.fleet.put = lambda node: (self._on_write(self.fleet.nodes[node.name], node), put(node))[1]
        super().write_node(incident, action, is_delayed=is_delayed)
        del self.fleet.put

    def execute_action(self, incident, action):
        if action.kind != "verify":  # the model supplies the health readings
            super().execute_action(incident, action)


class FleetModel(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.cluster = UnreliableCluster(self.check_write)
        self.firing = {}  # by node and fault name
        self.overridden = set()  # keys of `firing`
        self.hardware_faults, self.accepted_uncordons, self.reverted = set(), set(), set()
        self.held, self.released, self.approved, self.unhealthy = set(), set(), set(), set()
        self.unhealthy_at, self.booted_at, self.cordoned_at = {}, {}, {}
        self.change_counts = Counter()  # by node: operator commands and new occurrences
        self.seen_states, self.seen_questions = {}, {}

    @property
    def now(self):
        return self.cluster.context.now

    def get_incident(self, name):
        return self.cluster.latest.get(f"node/{name}")

    def get_phase(self, name):
        incident = self.get_incident(name)
        return incident.cordon.phase if incident and incident.cordon else None

    def has_queued_write(self, name):
        return any(incident.subject == name for incident, _ in self.cluster.queued_writes)

    def override_alerts(self, name):
        self.overridden |= {key for key in self.firing if key[0] == name}

    def read_health(self):
        for incident in list(self.cluster.open.values()):
            if incident.subject in self.unhealthy:
                self.unhealthy_at[incident.subject] = self.now
            if incident.cordon and (evidence := incident.cordon.verification):
                reading = events.HealthObserved(
                    evidence.sequence_number, incident.subject not in self.unhealthy, "measured"
                )
                self.cluster.send_to_incident(incident, reading)

    def check_write(self, before, after):
        name, is_paused = after.name, bool(self.cluster.context.controls.paused_by)
        if after.cordoned and not before.cordoned and name not in self.held:
            new_nodes = {
                node for node, timestamp in self.cordoned_at.items() if self.now - timestamp < WINDOW_SECONDS
            } | {name}
            assert not is_paused, "rule 1: cordoned during a pause"
            assert len(self.cluster.fleet.out | {name}) <= MAX_OUT, "rule 1: cordoned past max_out"
            assert len(new_nodes) <= MAX_NEW, "rule 1: cordoned past max_new"
            self.cordoned_at[name] = self.now
        elif before.cordoned and not after.cordoned:
            if name not in self.released:
                assert not is_paused, "rule 1: released during a pause"
                assert self.now - self.unhealthy_at.get(name, 0) >= MIN_SOAK_SECONDS, (
                    "rule 1: released without a soak"
                )
                assert name not in self.hardware_faults - self.approved, "rule 2: released without approval"
            if not any(key[0] == name for key in self.firing.keys() - self.overridden):
                self.hardware_faults.discard(name)

    # Alerts and time

    @initialize()
    def start_with_faults(self):
        """Most rules need a faulty node, and a short run would otherwise seldom have one."""
        self.fire_alert("gpu-0", "thermal")
        self.fire_alert("gpu-1", "xid")

    @rule(name=node_names, fault=fault_names)
    def fire_alert(self, name, fault):
        if (name, fault) in self.firing:
            phase = self.get_phase(name)
            self.cluster.receive(self.firing[name, fault])
            assert self.get_phase(name) == phase, "rule 4: a re-send changed the cordon"
            return
        self.cluster.wait(MINUTE)
        self.released.discard(name)
        self.accepted_uncordons.discard(name)
        self.approved.discard(name)
        self.change_counts[name] += 1
        self.firing[name, fault] = self.cluster.fire_alerts(FAULTS[fault], name)
        if fault == "xid":
            self.hardware_faults.add(name)
        assert self.get_phase(name) not in (None, "uncordoned"), "rule 4: a new occurrence did not count"

    @rule(name=node_names)
    def resolve_alerts(self, name):
        self.cluster.wait(MINUTE)
        for key in [key for key in self.firing if key[0] == name]:
            self.overridden.discard(key)
            self.cluster.resolve(self.firing.pop(key))
        self.read_health()

    @rule(seconds=st.sampled_from([MINUTE, 3 * HOUR]))
    def advance_time(self, seconds):
        self.cluster.wait(seconds)
        self.read_health()

    @rule(name=node_names)
    def toggle_health(self, name):
        self.unhealthy ^= {name}
        self.read_health()

    # Outages

    @rule()
    def toggle_api_outage(self):
        cluster = self.cluster
        cluster.is_api_down = not cluster.is_api_down
        queued_writes, cluster.queued_writes = cluster.queued_writes, []
        for incident, action in queued_writes:
            cluster.write_node(incident, action, is_delayed=True)
        cluster.run_due_work()

    @rule(name=node_names, fault=fault_names)
    def fill_guards_during_cordon(self, name, fault):
        self.cluster.is_api_down = True
        self.fire_alert(name, fault)
        self.toggle_spare_cordons()
        self.toggle_api_outage()

    @rule(name=node_names)
    def fail_health_during_release(self, name):
        self.cluster.is_api_down = True
        self.resolve_alerts(name)
        self.advance_time(3 * HOUR)
        self.toggle_health(name)
        self.toggle_api_outage()

    @rule()
    def restart_service(self):
        for incident in self.cluster.open.values():
            stored = msgspec.json.decode(msgspec.json.encode(incident), type=Incident)
            for field in Incident.__struct_fields__:
                setattr(incident, field, getattr(stored, field))

    # Other controllers

    @rule()
    def toggle_spare_cordons(self):
        for name in SPARE_NODES:
            self.cluster.change_node(name, cordoned=not self.cluster.fleet.nodes[name].cordoned)

    @rule(name=node_names)
    def cordon_externally(self, name):
        if not self.cluster.fleet.nodes[name].cordoned:
            self.cluster.change_node(name, cordoned=True)

    @rule(name=node_names, controller=st.sampled_from(["", "driver-manager"]))
    def uncordon_externally(self, name, controller):
        phase = self.get_phase(name)
        if not self.cluster.fleet.nodes[name].cordoned or self.has_queued_write(name):
            return
        is_automated = bool(controller) or self.now - self.booted_at.get(name, 0) < RECENT_BOOT_SECONDS
        outlasts_other_cordon = phase == "foreign" and name in self.hardware_faults | self.held
        expects_revert = outlasts_other_cordon or (is_automated and name not in self.reverted)
        self.cluster.change_node(name, cordoned=False, owner=None, uncordoned_by_controller=controller)
        if phase not in ("out", "foreign"):
            return
        is_reverted = self.get_phase(name) not in (None, "uncordoned")
        assert is_reverted == expects_revert, f"rule 3: reverted is {is_reverted}"
        if not is_reverted:
            self.override_alerts(name)
            self.accepted_uncordons.add(name)
            self.held.discard(name)
        elif not outlasts_other_cordon:
            self.reverted.add(name)

    @rule(name=node_names)
    def reboot_node(self, name):
        if self.get_phase(name) != "out":
            return
        cordon = self.get_incident(name).cordon
        relapse_count = cordon.relapses
        self.cluster.change_node(name, ready=False)
        alerts = self.cluster.fire_alerts(NOT_READY, name)
        self.cluster.wait(5 * MINUTE)
        self.cluster.change_node(name, ready=True, boot_id=str(self.now), booted_at=self.now)
        self.cluster.resolve(alerts)
        self.cluster.wait(MINUTE)
        self.booted_at[name] = self.now - MINUTE
        self.change_counts[name] += 1
        assert cordon.relapses == relapse_count, "rule 4: a reboot counted as a relapse"

    @rule(name=node_names, is_same_machine=st.booleans())
    def register_again(self, name, is_same_machine):
        if self.has_queued_write(name) or name not in self.hardware_faults:
            return
        node = self.cluster.delete_node(name)
        self.cluster.wait(MINUTE)
        self.accepted_uncordons.discard(name)
        if not is_same_machine:
            self.override_alerts(name)
            self.hardware_faults.discard(name)
            self.held.discard(name)
        self.cluster.register_node(node, machine_id=node.machine_id if is_same_machine else str(self.now))

    # Operators

    @rule()
    def toggle_pause(self):
        controls = self.cluster.context.controls
        controls.paused_by = "" if controls.paused_by else "sre"
        self.cluster.run_due_work()

    def send_command(self, name, command, **fields):
        """Return whether `command` was accepted.

        The model is updated first, as node writes follow immediately.
        """
        sets = (self.held, self.released, self.hardware_faults, self.overridden)
        copies = [set(item) for item in sets]
        if command is events.CordonCommand:
            self.held.add(name)
            self.released.discard(name)
        else:
            self.released.add(name)
            self.held.discard(name)
            self.hardware_faults.discard(name)
            self.override_alerts(name)
        try:
            self.cluster.send_command(name, command, **fields)
        except RejectedError:
            self.held, self.released, self.hardware_faults, self.overridden = copies
            return False
        self.change_counts[name] += 1
        return True

    @rule(name=node_names)
    def hold_node(self, name):
        if not self.has_queued_write(name):
            self.send_command(name, events.CordonCommand, hold=True)

    @rule(name=node_names)
    def release_node(self, name):
        if not self.has_queued_write(name):
            self.send_command(name, events.ReleaseCommand)

    @rule(name=node_names)
    def submit_loaded_release_form(self, name):
        if name not in self.seen_states or self.has_queued_write(name):
            return
        version, change_count = self.seen_states.pop(name)
        is_stale = change_count != self.change_counts[name]
        is_accepted = self.send_command(name, events.ReleaseCommand, version=version)
        assert not (is_stale and is_accepted), "rule 5: a stale release was accepted"

    @rule(name=node_names)
    def run_printed_approval(self, name):
        if name not in self.seen_questions:
            return
        incident, version, withdrawal_count = self.seen_questions.pop(name)
        is_current = withdrawal_count == self.cluster.withdrawal_counts[name]
        was_approved, is_accepted = name in self.approved, False
        self.approved.add(name)
        with suppress(RejectedError):
            if incident.closed_at is None:
                self.cluster.send_command(
                    name, events.ApprovalCommand, approved=True, ask="release", version=version
                )
                is_accepted = True
        assert is_accepted == is_current, f"rule 5: accepted is {is_accepted}"
        if not (is_accepted or was_approved):
            self.approved.discard(name)

    # Invariants

    @invariant()
    def record_what_operators_see(self):
        for name in list_gpu_nodes(3):
            incident = self.get_incident(name)
            if incident is None or incident.cordon is None:
                self.reverted.discard(name)
            else:
                state = (versions.get_incident_version(incident), self.change_counts[name])
                self.seen_states.setdefault(name, state)
            if incident and "release" in incident.pending_approvals and name not in self.seen_questions:
                version = versions.get_question_version(incident, "release")
                self.seen_questions[name] = (incident, version, self.cluster.withdrawal_counts[name])

    @invariant()
    def check_hardware_faults(self):
        blocked_incident = self.cluster.latest.get(BLOCKED_CORDONS.key)
        for name in self.hardware_faults:
            incident, phase = self.get_incident(name), self.get_phase(name)
            assert incident.closed_at is None and phase, "rule 2: the hardware fault left the record"
            ticket_verbs = [
                t.action.verb
                for t in self.cluster.recorded_actions
                if t.incident is incident and t.action.kind == "ticket"
            ]
            assert ticket_verbs[-1:] != ["resolve"], "rule 3: the hardware ticket was closed"
            if self.cluster.fleet.nodes[name].cordoned or self.has_queued_write(name):
                continue
            if name in self.accepted_uncordons:
                assert any(
                    open_notification.channel == "page" for open_notification in incident.open_notifications
                ), "rule 3: nobody is paged"
            else:
                assert phase == "held" and blocked_incident.closed_at is None, (
                    "rule 2: the node is in service"
                )


SETTINGS = settings(max_examples=60, stateful_step_count=40, phases=[Phase.generate])


def test_the_safety_rules_are_never_violated():
    run_state_machine_as_test(FleetModel, settings=SETTINGS)


def accept_any_evidence(incident, node, context):
    return (
        incident.cordon is not None
        and incident.cordon.phase == "releasing"
        and not context.controls.paused_by
    )


def ignore_overridden_alerts(apply_alert):
    def apply_unless_overridden(decision, alert):
        record = decision.incident.alerts.get(alert.fingerprint)
        if not (record and record.overridden_by and record.ended_at):
            apply_alert(decision, alert)

    return apply_unless_overridden


DEFECTS = {
    "no guards on a retry": (
        1,
        guards,
        "recheck_admitted",
        lambda admitted, *_: {i.id: "" for i in admitted},
    ),
    "no evidence on a retry": (1, releases, "is_still_required", accept_any_evidence),
    "a deleted node starts clean": (2, registrations, "_has_machine_fault", lambda _: False),
    "every uncordon is a person's": (3, nodes, "_find_automation", lambda *_: ""),
    "an override outlasts its occurrence": (
        4,
        alert_state,
        "apply_alert",
        ignore_overridden_alerts(alert_state.apply_alert),
    ),
    "versions are ignored": (5, versions, "check_incident_version", lambda *_: None),
}


@pytest.mark.parametrize("defect", DEFECTS)
def test_the_model_detects(defect, monkeypatch):
    rule_number, *patch = DEFECTS[defect]
    monkeypatch.setattr(*patch)
    # The run stops at the first violation. The examples depend on the imported modules, hence the margin.
    detection_settings = settings(SETTINGS, max_examples=2000, report_multiple_bugs=False)
    with pytest.raises(AssertionError, match=f"rule {rule_number}"):
        run_state_machine_as_test(FleetModel, settings=detection_settings)
