"""Costs in the scorecard, and the vendor claim, from a real database."""

import csv
import io
import json

import pytest
from pytest import approx

from burnwarden.config.budgets import BudgetSettings
from burnwarden.domain.incidents.model import AlertRecord, Incident
from burnwarden.domain.units import DAY, HOUR
from burnwarden.store import incidents, tables
from burnwarden.workflows.scorecard import exports
from tests.workflows.jobs.harness import JobHarness
from tests.workflows.scorecard.history import add_task

PRICES = {"pool_prices": {"h100": 2.5, "a100": 1}, "currency": "EUR"}


@pytest.fixture
async def harness(database_url):
    harness = JobHarness(database_url, budgets=BudgetSettings(**PRICES))
    await harness.db.migrate()
    yield harness
    await harness.db.close()


async def add_costly_history(harness):
    start = harness.now - DAY
    await harness.add_machines(2, harness.now - 60 * DAY)
    await harness.add_machines(1, harness.now - 60 * DAY, pool="l4", prefix="l4")
    await harness.add_outage("gpu-0", start, start + 10 * HOUR, drained_at=start + HOUR)
    await harness.add_outage("a-0", start, start + HOUR, pool="a100")
    await harness.add_outage("l4-0", start, start + HOUR, pool="l4", cause="thermal")
    await harness.add_outage("gpu-1", start, start + HOUR, drill=True)
    await harness.add_outage("gpu-1", start - 30 * DAY, start - 30 * DAY + HOUR)
    await harness.report_run("a", "succeeded", ago=60, gpus=4, pool="h100", times={"checkpoint": HOUR / 2})


async def test_costs_use_the_price_of_each_pool(harness):
    await add_costly_history(harness)
    card = await harness.scorecards.build_scorecard()
    assert {key: (figure.value, figure.previous) for key, figure in card.cost.figures.items()} == {
        "recoverable_cost": approx((193, 20)),
        "cordon_cost": approx((208, 20)),
        "infra_failure_cost": (0, 0),
    }
    assert {loss.cause: loss.cost for loss in card.causes} == {
        "xid": 188,
        "thermal": None,
        "checkpoint writes": 5,
    }
    assert card.cost.note.endswith("left out: l4.")
    assert '"causes","xid","Cost",188.0,"","EUR"' in exports.render_scorecard_csv(card)
    assert "188 EUR" in exports.render_scorecard_markdown(card)
    unpriced = await harness.scorecards.build_scorecard(pool="l4")
    assert {figure.value for figure in unpriced.cost.figures.values()} == {None}


async def add_faulty_node(harness, start):
    labels = [
        {"alertname": "GpuXidFatal", "xid": "119", "UUID": "GPU-a", "DCGM_FI_DEV_SERIAL": "0324521012345"},
        {"alertname": "DcgmXidError", "err_code": "79", "UUID": "=cmd()"},
        {"alertname": "GpuXidFatal", "xid": "48"},
    ]
    alerts = {
        str(index): AlertRecord(
            labels=labels[index], runbook="xid", starts_at=start, since=start, drill=drill
        )
        for index, drill in enumerate(("", "", "7"))
    }
    state = incidents.CODEC.encode(
        Incident(key="k", kind="node", subject="007", opened_at=start, alerts=alerts)
    )
    row = {"id": 1, "kind": "node", "subject": "007", "severity": "critical", "runbook": "xid", "urgency": 0}
    row |= {"opened_at": start, "closed_at": start + DAY, "live": False, "attention": False, "drill": False}
    await harness.db.write(
        lambda connection: connection.execute(tables.incidents.insert().values(**row, state=state))
    )
    await harness.add_faults([("007", start, start + 3 * HOUR)], incident_id=1)
    await harness.add_outage("007", start + 2 * HOUR, start + 10 * HOUR, incident_id=1)
    for index, (task, stage) in enumerate([("collect-logs", "collect-logs"), ("gpu-reset", "repair")]):
        await add_task(harness, 1, task, start + 4 * HOUR, node="007", number=index, stage=stage)


async def test_vendor_claim_counts_only_fault_downtime_within_the_period(harness):
    start = harness.now - 2 * DAY
    await add_faulty_node(harness, start)
    await harness.add_outage("007", start + 20 * HOUR, start + 21 * HOUR, cause="manual")
    await harness.add_outage("gpu-1", start, start + DAY, cause="rollout")
    await harness.add_faults([("gpu-2", start + 22 * HOUR, None)], pool="a100")
    claim = await harness.scorecards.build_vendor_claim(start + HOUR, start + DAY)
    node, uncordoned = claim.nodes
    assert (node.downtime_hours, node.downtime_gpu_hours, node.fault_hours, node.cordoned_hours) == (
        9,
        72,
        2,
        8,
    )
    assert (node.serial_numbers, node.gpu_uuids, node.xids) == (
        ["0324521012345"],
        ["=cmd()", "GPU-a"],
        ["79", "119"],
    )
    assert [(attempt.task, attempt.outcome) for attempt in node.repair_attempts] == [("gpu-reset", "failed")]
    assert (uncordoned.node, uncordoned.downtime_hours, uncordoned.cordoned_hours) == ("gpu-2", 2, 0)
    row, _ = csv.DictReader(io.StringIO(exports.render_vendor_claim_csv(claim)))
    assert [row[name] for name in ("node", "serial_numbers", "gpu_uuids", "xids")] == [
        "'007",
        "S/N 0324521012345",
        "'=cmd(), GPU-a",
        "XID 79, XID 119",
    ]


async def test_api_cli_and_console_show_costs_and_the_vendor_claim(serve, sqlite_url):
    harness = JobHarness(sqlite_url)
    await harness.db.migrate()
    await add_costly_history(harness)
    await add_faulty_node(harness, harness.now - 90 * HOUR)
    assert (await harness.scorecards.build_scorecard()).cost is None
    await harness.db.close()
    service = serve(database_url=sqlite_url, budgets=PRICES)
    assert service.get("scorecard")["cost"]["figures"]["cordon_cost"]["value"] == 368
    assert "368 EUR" in service.run_cli("scorecard", role="read").stdout
    assert "S/N 0324521012345" in service.run_cli("vendor-claim", role="read").stdout
    [node] = json.loads(service.run_cli("vendor-claim", "007", "--json").stdout)["nodes"]
    assert node["xids"] == ["79", "119"]
    assert service.get("vendor-claim", node="gpu-0")["nodes"] == []
