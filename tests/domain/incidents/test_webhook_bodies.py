import json
import re
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from burnwarden.domain import alerts as reader
from burnwarden.domain.alerts import MAX_VALUE_LENGTH, compute_fingerprint, read_webhook
from burnwarden.domain.errors import InvalidError
from tests.support.webhooks import build_alert, build_webhook

NOW = 1_800_000_000.0


def read_alerts(*alerts, **fields):
    return read_webhook(json.dumps({"alerts": alerts} | fields).encode(), NOW)


def test_the_fingerprint_is_alertmanagers():
    assert compute_fingerprint({"alertname": "Test"}) == "e46aaa9fcf75dd34"


def test_nanosecond_start_and_zero_end_time_are_parsed():
    (parsed,) = read_alerts(build_alert("A") | {"startsAt": "2027-01-01T01:00:00.123456789+01:00"})
    assert parsed.starts_at == pytest.approx(1798761600.123457)
    assert parsed.ends_at is None


def test_grafana_alert_is_excluded_from_reconciliation():
    grafana = build_alert("A") | {"values": None, "silenceURL": "", "valueString": ""}
    assert not read_alerts(grafana, version="1", orgId=1, state="alerting")[0].listable
    assert read_webhook(json.dumps(build_webhook(build_alert("A"))).encode(), NOW)[0].listable


def test_malformed_alerts_are_kept_with_valid_ones():
    odd = [
        {"labels": {"alertname": "Nul\0", "path": "\\u0000", "half": "\ud800", "whole": "😀"}},
        {"labels": {"alertname": "Number", "gpu": 3}, "startsAt": "yesterday", "fingerprint": None},
        {"labels": {"alertname": "Huge"}, "annotations": {"log": "x" * 1_000_000}},
        None,
    ]
    parsed = read_alerts(*odd, build_alert("Good"))
    assert parsed[0].labels == {"alertname": "Nul\ufffd", "path": "\\u0000", "half": "\ufffd", "whole": "😀"}
    assert (parsed[1].labels["gpu"], parsed[1].starts_at) == ("3", NOW)
    assert len(parsed[2].annotations["log"]) < MAX_VALUE_LENGTH + 100
    assert [a.labels["alertname"] for a in parsed[3:]] == ["UnreadableAlert", "Good"]


@pytest.mark.parametrize(
    "body", [b"", b"{", b"[]", b"{}", b'{"alerts": 3}', b'{"alerts": [1]}', b"[" * 100_000]
)
def test_non_webhook_body_is_rejected(body):
    with pytest.raises(InvalidError, match="not an Alertmanager webhook"):
        read_webhook(body, NOW)


@pytest.mark.parametrize(("count", "cause"), [(100_001, "100,000 alerts"), (2_000_000, "JSON values")])
def test_a_body_of_too_many_parts_is_rejected(count, cause):
    with pytest.raises(InvalidError, match=cause):
        read_webhook(b'{"alerts": [%s]}' % b",".join([b"{}"] * count), NOW)


def test_oversized_alert_does_not_affect_other_alerts():
    commas = {"labels": {"alertname": "Commas"}, "annotations": {"dump": '",[{\\' * 1_000_000}}
    parsed = read_alerts({"labels": dict.fromkeys(map(str, range(30_000)), "")}, commas)
    assert [a.labels["alertname"] for a in parsed] == ["UnreadableAlert", "Commas"]


ESCAPES = [r"\\", r"\u0000", r"\ud83d", r"\uDBFF", r"\ude00", r"\uDC00", r"\u0041", "u0000", "ud83d", "é"]


@given(st.lists(st.sampled_from(ESCAPES), max_size=12), st.integers(1, 30))
def test_only_nul_and_lone_surrogates_are_replaced_wherever_a_window_ends(escapes, window):
    text = '"' + "".join(escapes) + '"'
    with patch.object(reader, "_SCAN_CHUNK_BYTES", window):
        (parsed,) = read_webhook(b'{"alerts": [{"labels": {"a": %s}}]}' % text.encode(), NOW)
    assert parsed.labels["a"] == re.sub("[\0\ud800-\udfff]", "\ufffd", json.loads(text))


json_values = st.recursive(
    st.none() | st.integers() | st.text(st.characters(), max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=6,
)
keys = st.sampled_from(
    ["labels", "annotations", "status", "startsAt", "endsAt", "fingerprint", "generatorURL"]
)


@given(st.dictionaries(keys, json_values))
def test_any_object_becomes_storable_alert(fields):
    (parsed,) = read_alerts(fields)
    assert parsed.fingerprint
    assert b"\0" not in "".join([parsed.fingerprint, *parsed.labels, *parsed.labels.values()]).encode()
