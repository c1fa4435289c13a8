"""The scorecard from a real database, compared with known results."""

import csv
import io

import pytest
from markdown_it import MarkdownIt
from pytest import approx

from burnwarden.domain.errors import InvalidError, NotFoundError
from burnwarden.domain.scorecard.metrics import format_value
from burnwarden.domain.units import DAY, HOUR, MINUTE
from burnwarden.workflows.queries import export_formats
from burnwarden.workflows.scorecard import exports
from tests.support import traces
from tests.support.traces import T0


def get_values(layer):
    return {key: figure.value for key, figure in layer.figures.items()}


async def list_outages(harness, since, until):
    batches, _ = await harness.scorecards.list_outages(since, until)
    return [outage async for batch in batches for outage in batch]


async def test_workload_layer_matches_known_results(harness):
    # 1,000 GPU-hours: 100 queued, 700 productive, and 50 lost to a fault.
    times = {"queue": HOUR, "restart": HOUR / 2, "checkpoint": HOUR, "lost": HOUR / 2, "mfu": 0.4}
    await harness.report_run(ago=60, hours=9, gpus=100, sign="node-lost", times=times)
    card = await harness.scorecards.build_scorecard()
    expected = {
        "ettr": 0.7,
        "goodput": 700 / 900,
        "mfu": 0.4,
        "useful_gpu_hours": 280,
        "mfu_gain_useful_gpu_hours": 14,
        "mfu_gain_break_even_gpu_hours": 35,
        "reported_share": 1,
    }
    actual = get_values(card.workload)
    assert {key: actual[key] for key in expected} == approx(expected)
    kinds = ("productive", "queue", "restart", "checkpoint", "lost", "other")
    assert [actual[f"{kind}_gpu_hours"] for kind in kinds] == approx([700, 100, 50, 100, 50, 0])
    assert "1,000 GPU-h" in card.workload.figures["ettr"].of
    useful_hours = {cause.cause: cause.useful_gpu_hours for cause in card.causes}
    assert useful_hours == approx({"checkpoint writes": 40, "node": 20, "start-up": 20})
    assert card.causes[0].cause == "checkpoint writes"


async def test_uptime_differs_from_progress_and_ratios_are_gpu_weighted(harness):
    await harness.report_run(
        "a", "succeeded", ago=60, hours=1 / 3, times={"checkpoint": 10 * MINUTE}, pool="a"
    )
    await harness.report_run(
        "b", "preempted", ago=60, hours=2.5 / 0.9, times={"restart": 1000, "lost": 0}, pool="b"
    )
    await harness.report_run("c1", "succeeded", ago=60, gpus=1, times={"productive": 0, "mfu": 0.1}, pool="c")
    await harness.report_run(
        "c2", "succeeded", ago=60, gpus=9, times={"productive": HOUR, "mfu": 0.5}, pool="c"
    )
    a, b, c = [get_values((await harness.scorecards.build_scorecard(pool=pool)).workload) for pool in "abc"]
    assert (a["job_uptime"], a["ettr"], a["mfu"]) == (1, approx(0.5), None)
    assert (b["job_uptime"], b["hours_to_interrupt"]) == approx((0.9, 2.5))
    assert b["restart_minutes"] == approx(16.7, abs=0.05)
    assert (c["ettr"], c["mfu"], c["other_gpu_hours"]) == approx((0.9, 0.5, 1))


async def test_fleet_layer_matches_known_results(harness):
    month = 730.5 * HOUR
    await harness.add_machines(1, T0, pool="one", prefix="one")
    await harness.add_faults([("one-0", T0 + DAY, T0 + DAY + 43.83 * MINUTE)], pool="one")
    one = get_values((await harness.scorecards.build_scorecard(T0, T0 + month, "one", job_nodes=64)).fleet)
    assert one["availability"] == approx(0.999)
    assert one["mtbf_hours"] / (one["mtbf_hours"] + one["mttr_hours"]) == approx(0.999)
    assert one["job_availability"] == approx(0.938, abs=5e-4)

    await harness.add_machines(100, T0)
    await harness.add_faults([(f"gpu-{n}", T0 + n * DAY, T0 + n * DAY) for n in range(13)])
    many = get_values(
        (await harness.scorecards.build_scorecard(T0, T0 + 20 * DAY, "h100", 2048, 5 * MINUTE)).fleet
    )
    assert many["failures_per_1000_node_days"] == approx(6.5)
    assert many["job_mttf_hours"] == approx(1.8, abs=0.005)
    assert many["checkpoint_interval_minutes"] == approx((2 * 5 * 108.17) ** 0.5, abs=0.01)


@pytest.mark.parametrize("listed_at", [T0, T0 + 500 * DAY], ids=["recorded", "sent as history"])
async def test_overlapping_faults_count_once_and_those_of_no_length_count(harness, listed_at):
    faults = traces.generate_trace(1)
    await harness.add_machines(40, listed_at)
    await harness.add_faults(faults)
    actual = get_values((await harness.scorecards.build_scorecard(T0, T0 + 60 * DAY)).fleet)
    assert actual["faulty_node_days"] == approx(traces.count_node_days(faults))
    assert actual["failures"] == traces.count_episodes(faults) < len(faults)
    assert actual["availability"] == approx(1 - traces.count_node_days(faults) / 2400)


async def test_node_counts_only_while_in_inventory(harness):
    await harness.add_machines(10, T0 + 5 * DAY)
    await harness.add_machines(10, T0 + 6 * DAY, gone_at=T0 + 8 * DAY, prefix="loan")
    await harness.add_faults([("gpu-0", T0 - 50 * DAY, None)])
    card = await harness.scorecards.build_scorecard(T0, T0 + 10 * DAY)
    assert get_values(card.fleet)["availability"] == approx(1 - 5 / 70)
    assert "begins 5d into" in card.fleet.note
    assert {figure.previous for figure in card.fleet.figures.values()} == {None}


async def test_scorecard_reports_cordon_phases_causes_and_overrides_without_drills(harness):
    timestamp = T0 + 30 * DAY
    await harness.add_machines(10, T0)
    marks = {
        "fault_at": timestamp - 180,
        "detected_at": timestamp - 60,
        "drained_at": timestamp + HOUR,
        "repaired_at": timestamp + 4 * HOUR,
    }
    await harness.add_outage("gpu-0", timestamp, timestamp + 5 * HOUR, **marks)
    await harness.add_outage(
        "gpu-1", timestamp - 10 * DAY, timestamp - 9 * DAY, cause="thermal", overruled_by="oncall"
    )
    await harness.add_outage("gpu-2", timestamp, timestamp + DAY, drill=True)
    await harness.add_outage("gpu-3", timestamp, timestamp + DAY, dry_run=True)
    await harness.add_outage("gpu-4", timestamp, timestamp + DAY, started_at=None)
    await harness.add_faults(
        [("gpu-5", timestamp - days * DAY, timestamp - days * DAY + 60) for days in (27, 10, 0)]
    )
    await harness.add_faults(
        [("gpu-6", timestamp - days * DAY, timestamp - days * DAY + 60) for days in (29, 10, 0)]
    )
    await harness.add_faults([("gpu-7", timestamp, timestamp + 1)], cause="silent-corruption")

    card = await harness.scorecards.build_scorecard(timestamp - 5 * DAY, timestamp + 5 * DAY)
    actual = get_values(card.fleet)
    phases = [actual[f"{name}_minutes"] for name in ("detect", "cordon", "drain", "repair", "return")]
    assert phases == approx([2, 1, 60, 180, 60])
    assert actual["restore_hours"] * 60 == approx(sum(phases))
    assert actual["in_service"] == approx(1 - 5 / 2400)
    assert card.fleet.figures["in_service"].previous == approx(1 - 24 / 2400)
    assert (actual["lemons"], actual["lemon_rate"], actual["silent_corruptions"]) == (1, 0.1, 1)
    assert [lemon.node for lemon in card.lemons] == ["gpu-5"]
    assert [(c.cause, c.gpu_hours, c.useful_gpu_hours) for c in card.causes] == [("xid", 32, None)]
    assert card.overruled == []
    (overruled,) = (await harness.scorecards.build_scorecard(T0, timestamp)).overruled
    assert (overruled.node, overruled.by) == ("gpu-1", "oncall")
    listed = await list_outages(harness, timestamp - 5 * DAY, timestamp + 5 * DAY)
    assert [(item.node, item.out_gpu_hours) for item in listed] == [
        ("gpu-0", 40),
        *((f"gpu-{n}", 0) for n in (5, 6, 7)),
    ]


async def test_the_time_between_the_faults_of_one_cordon_is_no_fault_time(harness):
    await harness.add_outage("gpu-0", T0, T0 + 10 * HOUR, incident_id=1)
    for index, (start, end) in enumerate([(0, 2), (1, 3), (8, 9)]):
        await harness.add_faults([("gpu-0", T0 + start * HOUR, T0 + end * HOUR)], incident_id=1, number=index)
    (outage,) = await list_outages(harness, T0, T0 + DAY)
    assert (outage.fault_hours, outage.out_hours) == (4, 10)


async def test_a_long_export_has_each_outage_once_and_each_node_in_one_section(harness):
    await harness.add_faults([(f"gpu-{n % 7}", T0 + n * HOUR, T0 + n * HOUR + 60) for n in range(490)])

    async def export_outages(write):
        batches, _ = await harness.scorecards.list_outages(T0, T0 + 30 * DAY)
        return "".join([piece async for piece in write(batches)])

    incidents = [
        row["incident"]
        for row in csv.DictReader(io.StringIO(await export_outages(exports.stream_outages_csv)))
    ]
    assert len(incidents) == len(set(incidents)) == 490
    page = (
        MarkdownIt("commonmark").enable("table").render(await export_outages(exports.stream_outages_markdown))
    )
    assert [page.count(part) for part in ("<h2>", "<table>", "<p>Outages: 70.", "<tr>")] == [7, 7, 7, 497]


async def test_empty_scorecard_reports_no_data(harness):
    card = await harness.scorecards.build_scorecard()
    for layer in card.layers.values():
        assert layer.note.startswith("No ")
        assert set(get_values(layer).values()) == {None}
    assert "%" not in exports.render_scorecard_markdown(card)
    assert format_value(0.99999999, "ratio") == "99.9999%"
    with pytest.raises(NotFoundError, match="no pool 'h10'"):
        await harness.scorecards.build_scorecard(pool="h10")
    with pytest.raises(InvalidError, match="in the past"):
        await harness.scorecards.build_scorecard(since=harness.now + DAY)


INJECTION_TEXTS = [
    "=cmd|' /C calc'!A0",
    " \t@SUM(A1)",
    "-2+3",
    '+1;"=2',
    "a | b\n# heading\r\n- item",
    "[click](https://example.com) ![i](x) <img src=x> `code` **b** &amp; \\",
    "@oncall #12 :fire: ~~x~~ _y_",
    "1. first",
    "> quote",
]


def test_no_csv_cell_becomes_a_formula():
    (row,) = csv.reader(io.StringIO(export_formats.render_csv([[*INJECTION_TEXTS, -1.5, None, ["=a", "b"]]])))
    assert len(row) == len(INJECTION_TEXTS) + 3
    assert row[-3:] == ["-1.5", "", "'=a, b"]
    assert not any(cell.lstrip().startswith(tuple("=+-@")) or "\n" in cell for cell in row[:-3])


@pytest.mark.parametrize("text", INJECTION_TEXTS)
def test_markdown_export_escapes_text(text):
    page = export_formats.join_sections(
        f"# {export_formats.escape_markdown(text)}",
        export_formats.render_bullets([text]),
        export_formats.render_table(["H"], [[text]]),
    )
    tokens = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(page)
    lines = [token.children for token in tokens if token.type == "inline"]
    assert {part.type for line in lines for part in line} <= {"text", "code_inline"}
    plain = " ".join(text.split())
    assert ["".join(part.content for part in line) for line in lines] == [plain, plain, "H", plain]


def test_markdown_leaves_figures_and_empty_cells_as_they_are():
    assert export_formats.render_table("abc", [["", "-16.17", "97.69%"]]).endswith("|  | -16.17 | 97.69% |")
