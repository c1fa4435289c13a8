"""Runs in a real database: late alerts, the counters, the ledger, lemons and pages."""

import asyncio

import pytest

from burnwarden.domain.errors import RejectedError
from burnwarden.domain.incidents.context import MaintenanceWindow
from burnwarden.domain.incidents.model import Incident
from burnwarden.domain.nodes.fleet import Node
from burnwarden.domain.units import DAY, HOUR, MINUTE
from burnwarden.store import budgets, incidents
from burnwarden.workflows.jobs import sections
from tests.workflows.jobs.harness import JobHarness

ATTRIBUTION_DELAY_SECONDS = 10 * MINUTE


async def read_budget_counts(harness):
    """The job-success budget's bad and total events."""
    await harness.budgets.evaluator.sync()
    async with harness.db.read() as connection:
        reading = (await budgets.list_budgets(connection))["job-success"].reading
    return reading.total - reading.good, reading.total


async def test_alert_within_attribution_delay_sets_cause_before_counting(harness):
    assert (await harness.report_run()).verdict.cause == "user"
    await harness.wait(4 * MINUTE)
    await harness.add_faults([("gpu-0", harness.now - MINUTE, None)])
    await harness.wait(1)
    assert [run.verdict.cause for run in await harness.list_runs()] == ["infra"]
    assert (await harness.read_totals()).terminations == {}

    for _ in range(2):
        await harness.wait(ATTRIBUTION_DELAY_SECONDS)
        totals = await harness.read_totals()
        assert (totals.terminations, totals.busy) == ({"infra": 1}, 8 * HOUR)


async def test_alert_after_attribution_delay_updates_budget_but_not_counters(harness):
    await harness.report_run(ago=2 * HOUR)
    await harness.wait(0)
    assert await read_budget_counts(harness) == (0, 1)
    await harness.add_faults([("gpu-0", harness.now - 2 * HOUR, None)])
    await harness.wait(1)
    assert await read_budget_counts(harness) == (1, 1)
    assert (await harness.read_totals()).terminations == {"user": 1}


async def test_only_real_job_killing_faults_and_real_evictions_explain_a_failure(harness):
    await harness.add_faults([("gpu-0", harness.now - 60, None)], kills_jobs=False)
    await harness.add_outage("gpu-0", harness.now - 60, None, evicted_at=harness.now - 5, drill=True)
    await harness.add_outage("gpu-1", harness.now - 60, None, evicted_at=harness.now - 5, cause="thermal")
    assert (await harness.report_run("a")).verdict.cause == "user"
    attribution = (await harness.report_run("b", "cancelled", nodes=["gpu-1.example.net"])).verdict
    assert (attribution.cause, attribution.fault, attribution.nodes) == ("infra", "thermal", ["gpu-1"])


async def test_a_job_that_succeeds_on_retry_is_one_success_and_each_interruption_counts(harness):
    await harness.report_run(ago=5 * HOUR, sign="node-lost", requeued=True)
    await harness.report_run(ago=3 * HOUR, sign="node-lost")
    assert await read_budget_counts(harness) == (1, 1)
    await harness.report_run(outcome="succeeded", ago=HOUR)
    await harness.wait(0)

    assert await read_budget_counts(harness) == (0, 1)
    totals = await harness.read_totals()
    assert (totals.terminations, totals.interruptions) == ({"succeeded": 1}, {"infra": 2})
    figures = (await harness.scorecards.build_scorecard()).workload.figures
    assert figures["job_success"].value == 1
    assert figures["infra_failures_per_1000_gpu_hours"].value == pytest.approx(2 / 24 * 1000)
    # Three hours run, two between them, and half an hour assumed lost to each failure.
    assert figures["ettr"].value == pytest.approx(2 / 5)


async def test_manual_correction_updates_budget_and_is_never_overwritten(harness):
    await harness.report_run("fine", "succeeded", ago=3 * DAY)
    run = await harness.report_run(ago=2 * DAY)
    assert await read_budget_counts(harness) == (0, 2)
    corrected = await harness.recorder.correct_attribution(run.id, "infra", "the file system hung", "oncall")
    assert "corrected by oncall; it was user" in corrected.verdict.evidence
    assert await read_budget_counts(harness) == (1, 2)

    await harness.recorder.correct_attribution(run.id, "user", "a bad mount option", "oncall")
    await harness.add_faults([("gpu-0", harness.now - 2 * DAY, None)])
    await harness.report_run(ago=2 * DAY)
    await harness.wait(ATTRIBUTION_DELAY_SECONDS)
    assert await read_budget_counts(harness) == (0, 2)
    assert (await harness.read_totals()).terminations == {}  # reported days late, so no burn alert
    with pytest.raises(RejectedError, match="succeeded"):
        await harness.recorder.correct_attribution(run.id - 1, "infra", "no", "oncall")


async def test_replicas_record_and_count_each_run_once(harness, database_url):
    other = JobHarness(database_url)
    other.now = harness.now
    terminations = [
        harness.build_termination(f"job-{n}", "succeeded" if n % 3 else "failed", ago=HOUR + n)
        for n in range(600)
    ]
    await asyncio.gather(harness.recorder.record(terminations), other.recorder.record(terminations[::-1]))
    await asyncio.gather(harness.wait(0), other.wait(0))
    assert (await other.read_totals()).terminations == {"succeeded": 400, "user": 200}
    assert {run.id: run.ending.job for run in await harness.list_runs(job="job-7")} == {
        run.id: "job-7" for run in await other.recorder.record([terminations[7]])
    }
    assert await harness.jobs.delete_expired(harness.now - HOUR - 99.5) == 500
    assert len(await harness.list_runs()) == 100
    await other.db.close()


async def test_failure_attributed_to_one_node_adds_strike_without_cordon(harness):
    await harness.report_run("a", ago=HOUR, nodes=["gpu-0", "gpu-1"], sign="node-lost", failed_on=["gpu-1"])
    await harness.report_run("b", ago=HOUR, nodes=["gpu-2", "gpu-3"], sign="node-lost")
    await harness.add_outage("gpu-4", harness.now - 70 * MINUTE, None, evicted_at=harness.now - 61 * MINUTE)
    await harness.report_run("c", ago=HOUR, nodes=["gpu-4"])
    for _ in range(2):
        await harness.wait(ATTRIBUTION_DELAY_SECONDS)
    async with harness.db.read() as connection:
        latest = await incidents.load_latest(connection, [f"node/gpu-{n}" for n in range(8)])
    assert list(latest) == ["node/gpu-1"]
    incident = latest["node/gpu-1"].incident
    assert ([strike.cause for strike in incident.node.strikes], incident.cordon) == (["job"], None)


async def test_node_lost_to_planned_work_spends_no_budget_and_adds_no_strike(harness):
    window = MaintenanceWindow(
        id=1, starts_at=harness.now - HOUR, ends_at=harness.now, reason="", by="", nodes=frozenset({"gpu-0"})
    )
    harness.context_provider.controls.windows.append(window)
    harness.context_provider.fleet.put(Node("gpu-1", uid="uid-1", gpus=8, planned_work="a reboot"))
    lost = {"sign": "node-lost", "ago": 20 * MINUTE}
    await harness.report_run("window", **lost)
    await harness.report_run("reboot", nodes=["gpu-1", "gpu-2"], **lost)
    await harness.report_run("its peer", nodes=["gpu-1", "gpu-2"], failed_on=["gpu-2"], **lost)
    await harness.report_run("earlier", nodes=["gpu-0", "gpu-1"], sign="node-lost", ago=2 * HOUR)
    await harness.wait(0)
    causes = {run.ending.job: run.verdict.cause for run in await harness.list_runs()}
    assert causes == {"window": "preempted", "reboot": "preempted", "its peer": "infra", "earlier": "infra"}
    assert await read_budget_counts(harness) == (2, 4)
    async with harness.db.read() as connection:
        assert list(await incidents.load_latest(connection, [f"node/gpu-{n}" for n in range(3)])) == [
            "node/gpu-2"
        ]


async def test_page_sections_list_failing_nodes_and_ended_jobs(harness):
    await harness.add_faults([("gpu-1", harness.now - HOUR, None), ("gpu-2", harness.now - HOUR, None)])
    for job, nodes in (("a", ["gpu-0", "gpu-2"]), ("b", ["gpu-2"]), ("c", ["gpu-1"]), ("d", ["gpu-10"])):
        await harness.report_run(job, nodes=nodes, gpus=8)
    incident = Incident(key="", kind="node", subject="gpu-1", opened_at=harness.now)
    listed = await sections.build_infra_failures_section(harness.db, incident)
    assert "3 infra failures" in listed.heading
    assert [line[:8] for line in listed.lines] == ["gpu-2: 2", "gpu-1: 1"]
    assert [line[:2] for line in (await sections.build_ended_jobs_section(harness.db, incident)).lines] == [
        "c "
    ]
