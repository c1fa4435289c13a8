"""The ledger and its freezes in both databases, on a scripted source."""

import asyncio
from datetime import datetime

import pytest
from sqlalchemy import func, select

from burnwarden.connectors.errors import PermanentError
from burnwarden.domain.errors import InvalidError, NotFoundError
from burnwarden.domain.units import DAY, HOUR
from burnwarden.slo.windows import Calendar, Window
from burnwarden.store.budget_tables import tallies
from burnwarden.store.tables import outages
from tests.workflows.budgets.harness import T0, Replica, ScriptedSource, build_slo

# A day has 28,800 events, so 288 may fail.
OUTAGE = {T0 - 2 * HOUR + n * 300: 100 for n in range(3)}


@pytest.fixture
def source():
    return ScriptedSource()


@pytest.fixture
async def frozen(db, source):
    source.bad = dict(OUTAGE)
    replica = Replica(db, source, build_slo())
    assert (await replica.sync()).state == "frozen"
    return replica


async def test_concurrent_syncs_count_each_event_once_and_freeze_once(db, source):
    source.bad = dict(OUTAGE)
    replicas = [Replica(db, source, build_slo(window=Window(3 * DAY), target=0.999)) for _ in range(3)]
    for later in (0, 0, 600):
        await asyncio.gather(*(replica.sync(later) for replica in replicas))
    budget = await replicas[0].sync()
    assert (budget.bad, budget.total, budget.coverage) == (300, 3 * 28_800, 1)
    assert (await replicas[0].controls.list_freezes(None, None, None, 10))[1] == 1


async def test_a_running_interval_is_counted_and_then_replaced(db, source):
    replica = Replica(db, source, build_slo())
    await replica.sync()
    assert (await replica.sync(60)).as_of == T0 + 60
    assert (await replica.sync(240)).total == 28_800


async def test_freeze_opens_tickets_and_thaws_when_failures_leave_window(frozen):
    await frozen.sync(HOUR)
    assert frozen.tickets == {("launches", "budget"), ("launches", "freeze")}
    assert frozen.announcements == 2
    assert not frozen.get_decision().changes_allowed
    await frozen.sync(DAY)
    assert (frozen.get_decision().state, frozen.tickets) == ("ok", set())


async def test_budget_is_unchanged_during_source_outage_and_updates_after(frozen, source):
    source.down = True
    assert (await frozen.sync(2 * DAY)).bad == 300
    [reason] = frozen.get_decision().reasons
    assert "2d old; Prometheus is down" in reason
    source.down = False
    budget = await frozen.sync()
    assert (budget.state, budget.total, budget.problem) == ("ok", 28_800, "")


async def test_ledger_keeps_data_that_source_has_lost(frozen, source):
    source.missing = lambda start: start < T0
    budget = await frozen.sync(300)
    assert (budget.bad, budget.coverage) == (300, 1)


async def test_missing_exporter_does_not_end_freeze(frozen, source):
    source.missing = lambda start: start >= T0
    assert (await frozen.sync(2 * DAY)).state == "frozen"
    assert (await frozen.reports.get_detail("launches")).gaps == [(T0 + DAY, T0 + 2 * DAY)]


async def test_an_excluded_period_thaws_at_once_and_counts_again_when_withdrawn(frozen):
    exclusion = await frozen.reports.add_exclusion(
        "launches", T0 - 2 * HOUR + 10, T0 - HOUR, "load test", "oncall"
    )
    budget = frozen.policy.budgets["launches"]
    assert (budget.bad, budget.reading.excluded_bad, frozen.get_decision().state) == (0, 300, "ok")
    assert (await frozen.reports.get_history("launches"))[-1].remaining == 1
    await frozen.reports.withdraw_exclusion("launches", exclusion.id, "oncall")
    assert frozen.get_decision().state == "frozen"
    with pytest.raises(InvalidError):
        await frozen.reports.add_exclusion("launches", T0, T0 - 1, "backwards", "oncall")


async def test_slo_edits_are_recorded_and_new_query_starts_new_ledger(db, frozen, source):
    relaxed_budget = await Replica(db, source, build_slo(target=0.9, window=Window(2 * DAY))).sync()
    assert (relaxed_budget.state, relaxed_budget.bad, relaxed_budget.total) == ("ok", 300, 2 * 28_800)
    assert ["99% to 90%" in relaxed_budget.edits[0].text, "1d to 2d" in relaxed_budget.edits[1].text] == [
        True,
        True,
    ]
    source.bad, source.missing = {}, lambda start: start < T0 - HOUR
    other = await Replica(
        db, source, build_slo(target=0.9, window=Window(2 * DAY), total="starts_total")
    ).sync()
    assert (other.bad, other.total) == (0, 1200)
    assert "query changed" in other.edits[-1].text


async def test_freeze_follows_slo_scope_change_and_ends_when_slo_is_removed(db, frozen, source):
    moved = Replica(db, source, build_slo(scope="other"))
    await moved.sync()
    assert [freeze.scope for freeze in moved.policy.freezes] == ["other"]
    without = Replica(db, source)
    await without.sync(60)  # it could be an old replica, in a rolling update that adds the SLO
    assert without.policy.freezes
    await without.sync(HOUR)
    assert (without.policy.freezes, without.announcements) == ([], 2)


async def test_a_capacity_slo_never_freezes(db, source):
    source.bad = dict(OUTAGE)
    replica = Replica(db, source, build_slo(budget="capacity", consequence="freeze"))
    assert (await replica.sync()).state == "warning"
    assert replica.get_decision().changes_allowed


async def test_calendar_budget_covers_whole_period_and_resets(db, source):
    week = Window(7 * DAY, Calendar(datetime.fromisoformat("2022-01-07")))  # T0 is its second midnight
    source.bad = dict(OUTAGE)
    replica = Replica(db, source, build_slo(window=week))
    assert (await replica.sync()).state != "frozen"
    source.bad |= {T0 + n * 300: 100 for n in range(18)}
    assert (await replica.sync(DAY)).state == "frozen"
    assert (await replica.sync(5 * DAY + 60)).state == "ok"


async def test_resync_recounts_corrected_interval(db, source):
    source.bad = dict(OUTAGE)
    replica = Replica(db, source, build_slo(ledger="jobs"))
    await replica.sync()
    source.bad.pop(T0 - 2 * HOUR)
    await db.write(lambda c: replica.evaluator.request_resync(c, "jobs", T0 - 2 * HOUR + 100))
    assert (await replica.sync()).bad == 200


async def test_partial_query_failure_leaves_gap_and_total_failure_sets_problem(db):
    class RejectingSource(ScriptedSource):
        async def count(self, slo, grid, last_data):
            if slo.name == "typo" or grid.size > 50 or grid.start <= T0 - 5 * HOUR < grid.end:
                raise PermanentError("refused")
            return await super().count(slo, grid, last_data)

    replica = Replica(db, RejectingSource(), build_slo(), build_slo("typo"))
    assert (await replica.sync()).total == 28_700
    typo = replica.policy.budgets["typo"]
    assert (typo.get_state(T0), typo.problem) == ("unknown", "refused")


async def test_compaction_reduces_rows_and_preserves_totals(db, source):
    async def count_rows():
        async with db.read() as connection:
            return await connection.scalar(select(func.count()).select_from(tallies))

    source.bad, source.missing = dict(OUTAGE), lambda start: start == T0 - 7 * HOUR + 600
    replica = Replica(db, source, build_slo())
    for later in (0, DAY, DAY, DAY):
        await replica.sync(later)
    past = await replica.reports.get_history("launches", T0 - DAY, step=HOUR)
    assert await replica.evaluator.compact_ledgers(retention_seconds=400 * DAY) == 2 * 288 - 1 - 49
    assert await replica.reports.get_history("launches", T0 - DAY, step=HOUR) == past
    longer = await Replica(db, source, build_slo(window=Window(5 * DAY)), now=replica.now).sync()
    assert (longer.bad, longer.total) == (300, 5 * 28_800 - 100)
    await replica.evaluator.compact_ledgers(retention_seconds=0)
    assert await count_rows() == 2 * 288
    assert (await replica.sync()).total == 28_800


async def test_scope_thaws_when_last_freeze_ends(db, frozen):
    await frozen.controls.freeze_scope("platform", "audit", "oncall", 2 * DAY)
    for _ in range(2):  # the outbox delivers at least once
        await db.write(lambda c: frozen.controls.freeze_for_incident(c, "platform", 7, "split", drill=False))
    await frozen.policy.load()
    assert len(frozen.get_decision().blocking) == 3
    await frozen.sync(DAY)
    await frozen.controls.thaw_for_incident(7, "closed")
    assert [freeze.kind for freeze in frozen.get_decision().blocking] == ["manual"]
    frozen.now += DAY
    assert frozen.get_decision().changes_allowed


async def test_a_manual_thaw_of_a_spent_budget_expires(frozen):
    await frozen.controls.freeze_scope("platform", "audit", "oncall")
    await frozen.controls.thaw_scope("platform", "known cause", "oncall")
    await frozen.sync(3 * HOUR)
    assert (frozen.get_decision().state, frozen.get_decision().changes_allowed) == ("warning", True)
    await frozen.sync(HOUR)
    assert [freeze.kind for freeze in frozen.get_decision().blocking] == ["budget"]
    with pytest.raises(InvalidError, match="at most 7d"):
        await frozen.controls.grant_exception("platform", "for ever", "oncall", 8 * DAY)
    with pytest.raises(NotFoundError, match="the scopes are: platform"):
        await frozen.controls.freeze_scope("platfrom", "typo", "oncall")


async def test_a_drill_freezes_no_real_scope(db, source):
    replica = Replica(db, source, build_slo())
    await replica.sync()
    await db.write(lambda c: replica.controls.freeze_for_incident(c, "platform", 7, "burn", drill=True))
    await replica.policy.load()
    assert replica.get_decision().changes_allowed
    assert not replica.policy.get_decision("drill-platform").changes_allowed
    await replica.controls.thaw_for_incident(7, "over")
    assert replica.policy.get_decision("drill-platform").changes_allowed


async def test_cordons_are_charged_for_their_part_of_the_period(db, source):
    def build_outage(incident, node, cause, started_at, ended_at, **flags):
        times = dict.fromkeys(("fault_at", "detected_at", "admitted_at"), 0)
        row = {"incident_id": incident, "number": 1, "node": node, "cause": cause, "pool": "h100", "gpus": 8}
        row |= {"started_at": started_at, "ended_at": ended_at, "overruled_by": ""}
        return row | times | {"drill": False, "dry_run": False} | flags

    rows = [
        build_outage(1, "gpu-1", "xid", T0 - 2 * DAY, T0 - 22 * HOUR),
        build_outage(2, "gpu-2", "xid", T0 - HOUR, None),
        build_outage(3, "gpu-1", "thermal", T0 - 6 * HOUR, T0 - 2 * HOUR),
        build_outage(4, "gpu-3", "thermal", T0 - HOUR, None, drill=True),
        build_outage(5, "gpu-4", "thermal", T0 - HOUR, None, dry_run=True),
        build_outage(6, "gpu-5", "thermal", None, None),
    ]
    await db.write(lambda c: c.execute(outages.insert(), rows))
    replica = Replica(db, source, build_slo(cordons_spend=True), gpu_hour_price=2)
    assert (await replica.sync()).bad == 0
    causes = (await replica.reports.get_detail("launches")).causes
    assert [(c.name, c.gpu_hours, c.cost) for c in causes] == [("thermal", 32, 64), ("xid", 24, 48)]
    for by, largest in {"node": ("gpu-1", 48), "incident": ("3", 32), "pool": ("h100", 56)}.items():
        first = (await replica.reports.get_spend(by, T0 - DAY))[0]
        assert (first.name, first.gpu_hours) == largest
