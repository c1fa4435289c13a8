"""The step registry, and the stored form of a step's key."""

from hypothesis import given
from hypothesis import strategies as st
from msgspec import structs

from burnwarden.domain.incidents.enums import ActionKind, EscalationName
from burnwarden.domain.runbooks.model import Step
from burnwarden.domain.steps.kinds import NOTIFICATION_STEP_KINDS, StepKey, StepKind, decode_step_keys
from burnwarden.domain.steps.registry import QUEUES_BY_ACTION_KIND, STEP_DEFINITIONS, STEP_KINDS_BY_KEY


def test_every_step_kind_has_a_definition():
    assert set(STEP_DEFINITIONS) == set(StepKind)


def test_every_action_kind_without_a_destination_has_a_queue():
    assert set(QUEUES_BY_ACTION_KIND) == set(ActionKind) - NOTIFICATION_STEP_KINDS


def test_every_step_field_is_shared_or_declared_by_a_kind():
    field_names = {field.name for field in structs.fields(Step)}
    assert field_names == {"do", "when", "after", "approval", *STEP_KINDS_BY_KEY}


def test_step_key_keeps_its_stored_form():
    assert StepKey("drill-7:gpu-thermal", StepKind.DRAIN, 2).encode() == "drill-7:gpu-thermal:drain:2"


@given(st.builds(StepKey, st.text(), st.sampled_from(StepKind), st.integers(1, 100)))
def test_step_key_round_trips_among_escalation_names(key):
    assert decode_step_keys([*EscalationName, key.encode()]) == [key]
