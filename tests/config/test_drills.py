"""Drill files and their schedules."""

from datetime import UTC, datetime
from itertools import islice

import pytest

from burnwarden.config.drills import Drill, DrillSettings, load_drills
from burnwarden.config.slos import SloSettings, load_slos
from burnwarden.domain.units import Duration, to_datetime
from burnwarden.domain.yaml_document import DocumentError
from burnwarden.workflows.drills.schedule import DrillTrigger

CATALOG = load_slos(SloSettings())
SERIES = "kind: gate\nalert: Leak\nseries:\n"


def load_drill_file(directory, text, name="mine", **settings):
    (directory / f"{name}.yaml").write_bytes(text.encode())
    return load_drills(DrillSettings(dir=directory, **settings), CATALOG, ["chat"])


def test_a_file_adds_a_drill_or_replaces_a_bundled_one_and_takes_the_settings_defaults(tmp_path):
    text = "\ufefftitle: Kühlung\r\nkind: burn\r\ndeadlines: {alert: 1m}\r\n"
    settings = {"timezone": "Asia/Tokyo", "deadlines": {"hop": Duration(5)}, "disabled": ("thermal-gate",)}
    drills = load_drill_file(tmp_path, text, "capacity", **settings)
    assert list(drills) == ["budget-burn", "capacity", "repair"]
    drill = drills["capacity"]
    assert (drill.title, drill.slo, drill.timezone) == ("Kühlung", "checkpoint-success", "Asia/Tokyo")
    assert drill.deadlines == {"hop": 5, "alert": 60}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "'kind' is missing"),
        ("- kind: gate", "a drill is a mapping"),
        ("kind: gate", "needs `alert`"),
        ("kind: gate\nalert: GpuXidFatl", r":2: .*did you mean 'GpuXidFatal'"),
        ("kind: burn\nslo: job-sucess", r":2: .*did you mean 'job-success'"),
        ("kind: capacity\nslo: mfu", "`slo` is for a drill of kind burn"),
        ("kind: burn\nexpect: cordon", "no node to cordon"),
        ("kind: capacity\nschedul: daily", r":2: .*schedule"),
        ("kind: capacity\nschedule: 0 25 * * *", r":2: schedule: .*bad hour"),
        ("kind: capacity\nschedule: 0 0 31 2 *", r":2: schedule"),
        ("kind: capacity\ntimezone: Berlin", r":2: timezone: .*Europe/Berlin"),
        ("kind: capacity\ntimezone: ../etc", r":2: timezone"),
        ("kind: capacity\ndeadlines: {cordn: 1m}", "did you mean 'cordon'"),
        ("kind: capacity\ndeadlines: {run: 0}", "from 1s to 1d"),
        ("kind: capacity\nname: other", r":2: .*file's name"),
        (SERIES + "- {metric: a b, firing: 1, below: 0}", r":4: .*not a metric's name"),
        (SERIES + "- {metric: a, firing: 1}", "below"),
        (SERIES + "- {metric: a, firing: 1, below: 0, labels: {node: gpu-1}}", "gets the canary's name"),
        (
            SERIES + "- {metric: a, firing: 1, below: 0, labels: {burnwarden_drill: ''}}",
            "cannot have a label",
        ),
        (SERIES + "- {metric: a, firing: 1, below: 0}\n" * 2, "the same metric and labels"),
    ],
)
def test_invalid_drill_file_is_rejected_with_cause(tmp_path, text, message):
    with pytest.raises(DocumentError, match=message):
        load_drill_file(tmp_path, text)


def test_settings_with_unknown_names_are_rejected(tmp_path):
    with pytest.raises(DocumentError, match=r"drills\.destinations: .*did you mean 'chat'"):
        load_drill_file(tmp_path, "kind: capacity", destinations=("chats",))
    with pytest.raises(DocumentError, match=r"drills\.disabled: no drill"):
        load_drill_file(tmp_path, "kind: capacity", disabled=("nothing",))


def parse_timestamp(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    ("schedule", "zone", "after", "expected"),
    [
        ("0 9 * * 0", "UTC", "2026-06-01", ["06-07 09:00", "06-14 09:00"]),
        ("0 9 * * 7", "UTC", "2026-06-01", ["06-07 09:00", "06-14 09:00"]),
        ("0 9 3 * MON", "UTC", "2026-06-02", ["06-03 09:00", "06-08 09:00"]),  # the day or the weekday
        ("30 2 * * *", "Europe/Berlin", "2026-03-28", ["03-28 01:30", "03-29 01:00", "03-30 00:30"]),
        ("30 2 * * *", "Europe/Berlin", "2026-10-24", ["10-24 00:30", "10-25 00:30", "10-26 01:30"]),
        ("30 2 * * *", "Europe/Berlin", "2026-10-25T01:10", ["10-26 01:30"]),  # starts in the repeated hour
    ],
)
def test_the_trigger_follows_standard_cron_through_clock_changes(schedule, zone, after, expected):
    trigger = DrillTrigger(Drill(name="d", kind="capacity", schedule=schedule, timezone=zone))
    times = [None]
    for _ in expected:
        times.append(trigger.get_next_fire_time(times[-1], to_datetime(parse_timestamp(after))))
    assert [f"{time:%m-%d %H:%M}" for time in times[1:]] == expected


def test_a_gate_is_overdue_after_three_scheduled_runs_or_its_own_limit():
    weekdays, friday = (
        Drill(name="d", kind="capacity", schedule="0 10 * * 1-5"),
        parse_timestamp("2026-06-05T10:05"),
    )
    assert weekdays.compute_overdue_time(friday, 1800) == parse_timestamp("2026-06-10T10:30")
    assert (
        Drill(name="d", kind="capacity", overdue_after=Duration(60)).compute_overdue_time(friday, 1800)
        == friday + 60
    )
    unscheduled = Drill(name="d", kind="capacity")
    assert (
        unscheduled.compute_overdue_time(friday, 1800),
        list(islice(unscheduled.iter_scheduled_times(friday), 1)),
    ) == (None, [])
