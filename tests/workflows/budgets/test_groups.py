"""One budget for each group, and the ledger behind a query frontend, on real Prometheus."""

import pytest
from msgspec.structs import replace

from burnwarden.config.monitoring import PrometheusSettings
from burnwarden.connectors.errors import TemporaryError
from burnwarden.connectors.prometheus import Prometheus as Client
from burnwarden.domain.budgets.ledger import Grid, IntervalCount
from burnwarden.domain.units import DAY, HOUR
from burnwarden.domain.yaml_document import read_documents
from burnwarden.slo.catalog import read_catalog
from burnwarden.store import budget_ledger
from burnwarden.workflows.budgets.sources import PrometheusSource
from tests.slo.samples import SLOTH_GROUPED
from tests.support.prometheus import Prometheus
from tests.support.query_frontend import QueryFrontend
from tests.workflows.budgets.harness import (
    T0,
    Replica,
    ScriptedSource,
    build_grouped_series,
    render_openmetrics,
)

[SLO] = read_catalog(read_documents(SLOTH_GROUPED, "slo.yaml"), sloth_period=2 * HOUR).slos


@pytest.fixture(scope="module")
def prometheus(start_shared):
    return start_shared(Prometheus(history=render_openmetrics(build_grouped_series(T0, 3 * HOUR))))


@pytest.fixture
def frontend(prometheus):
    with QueryFrontend(prometheus) as frontend:
        yield frontend


@pytest.fixture
async def client(frontend):
    client = Client(PrometheusSettings(url=frontend.url))
    yield client
    await client.close()


@pytest.fixture
def source(client):
    return PrometheusSource(client)


async def test_failing_group_freezes_the_scope_although_the_sum_is_healthy(db, source):
    replica = Replica(db, source, SLO)
    budget = await replica.sync()
    assert {group.name: (group.state, group.bad, group.total) for group in budget.groups} == {
        "queue=small": ("frozen", 3600, 3600),
        "queue=large": ("ok", 0, 7_200_000),
        "queue=deleted": ("ok", 0, 3600 - 15),
    }
    assert (budget.state, budget.group, budget.overall.state) == ("frozen", "queue=small", "ok")
    [reason] = replica.get_decision("scheduler").reasons
    assert "group queue=small" in reason
    assert not replica.get_decision("scheduler").changes_allowed
    points = await replica.reports.get_history(SLO.name, step=HOUR, group="queue=small")
    assert [(point.good, point.total) for point in points] == [(0, 0), (0, 3600)]

    budget = await replica.sync(2 * HOUR + 300)
    assert {group.name for group in budget.groups} == {"queue=small", "queue=large"}
    assert (budget.state, replica.tickets) == ("ok", set())
    assert replica.get_decision("scheduler").changes_allowed


class FailingGroupsSource(ScriptedSource):
    """Two groups, each of which fails every event from its time in `failing_since`."""

    def __init__(self):
        super().__init__()
        self.failing_since = {"queue=first": T0 - HOUR, "queue=second": T0 + HOUR}

    async def count_groups(self, sli, grid, last_data):
        return {
            group: [
                IntervalCount(end - grid.step, end, 0 if end > failure_time else 1000, 1000)
                for end in grid.list_end_times()
            ]
            for group, failure_time in self.failing_since.items()
        }


async def test_thaw_does_not_cover_a_group_that_freezes_later(db):
    replica = Replica(db, FailingGroupsSource(), SLO)
    await replica.sync()
    await replica.controls.thaw_scope("scheduler", "the first queue is understood", "operator")
    await replica.sync(HOUR)
    assert replica.get_decision("scheduler").changes_allowed

    budget = await replica.sync(HOUR)
    assert [group.state for group in budget.groups] == ["frozen", "frozen"]
    assert not replica.get_decision("scheduler").changes_allowed

    await replica.controls.thaw_scope("scheduler", "both queues are understood", "operator")
    await replica.sync(300)
    assert replica.get_decision("scheduler").changes_allowed


async def test_without_clause_keeps_a_budget_for_each_remaining_label_set(db, source):
    documents = read_documents(SLOTH_GROUPED.replace("by (queue)", "without (result)"), "slo.yaml")
    [slo] = read_catalog(documents, sloth_period=2 * HOUR).slos
    budget = await Replica(db, source, slo).sync()
    assert {group.name: (group.state, group.bad, group.total) for group in budget.groups} == {
        "queue=small": ("frozen", 3600, 3600),
        "queue=large": ("ok", 0, 7_200_000),
        "queue=deleted": ("ok", 0, 3600 - 15),
    }
    assert (budget.state, budget.overall.state) == ("frozen", "ok")


async def test_exclusion_applies_to_every_group(db, source):
    replica = Replica(db, source, SLO)
    await replica.sync()
    await replica.reports.add_exclusion(SLO.name, T0 - HOUR, T0, "load test", "operator")
    assert replica.get_decision("scheduler").changes_allowed


async def test_group_freeze_survives_missing_data(db, source):
    replica = Replica(db, source, SLO)
    await replica.sync()
    for seconds in (DAY, 300):
        assert (await replica.sync(seconds)).state == "frozen"


async def test_too_many_groups_is_reported_and_not_read_as_healthy(db, source):
    replica = Replica(db, source, SLO, max_groups=2)
    budget = await replica.sync()
    assert "has 3 groups by (queue), and budgets.max_groups is 2" in budget.problem
    assert (budget.get_state(T0), budget.bad) == ("unknown", 3600)
    assert (await Replica(db, source, SLO, max_groups=3).sync()).state == "frozen"


async def test_freeze_from_before_the_slo_was_grouped_continues(db, source):
    strict_slo = replace(SLO, target=0.9999)
    assert (await Replica(db, source, replace(strict_slo, group_sli=None)).sync()).state == "frozen"
    assert (await Replica(db, source, strict_slo, max_groups=1).sync()).state == "frozen"


async def test_retention_deletes_the_ledger_of_a_deleted_group_only_after_the_window(db, source):
    replica = Replica(db, source, SLO)
    before = await replica.sync()
    await replica.evaluator.compact_ledgers(0)
    assert (await replica.sync()).groups == before.groups
    await replica.sync(3 * DAY)
    await replica.evaluator.compact_ledgers(0)
    async with db.read() as connection:
        assert [ledger.group for ledger in await budget_ledger.list_ledgers(connection)] == ["", ""]


async def test_running_interval_is_exact_behind_a_frontend_that_aligns_steps(db, source):
    replica = Replica(db, source, SLO)
    await replica.sync()
    for seconds in (35, 35, 65, 110):
        budget = await replica.sync(seconds)
        large = next(group for group in budget.groups if group.name == "queue=large")
        assert large.total == 7_200_000 + (replica.now - T0) // 15 * 15_000


async def test_shifted_samples_are_not_stored(source):
    with pytest.raises(TemporaryError, match="not a step of the query"):
        await source.count(SLO, Grid(T0 - HOUR + 7, 300, 3), None)


async def test_overlapping_counts_of_earlier_version_are_deleted(db, source):
    slo = replace(SLO, group_sli=None)
    expected = await Replica(db, source, slo).sync()

    async def store_overlap(connection):
        ledger = await budget_ledger.find_ledger(connection, slo.name, slo.definition)
        await budget_ledger.record_counts(connection, ledger, [IntervalCount(T0 - 910, T0 - 875, 0, 500_000)])

    await db.write(store_overlap)
    repaired = await Replica(db, source, slo).sync()
    assert (repaired.bad, repaired.total) == (expected.bad, expected.total)


@pytest.mark.parametrize("fields", [{"isPartial": True}, {"warnings": ["store 10.0.0.7: deadline exceeded"]}])
async def test_partial_response_is_no_data_and_is_queried_again(db, source, client, frontend, fields):
    frontend.response_fields = fields
    with pytest.raises(TemporaryError, match="partial response"):
        await client.query("admissions_total", T0)
    assert {"partial_response": "false", "deny_partial_response": "1"}.items() <= frontend.forms[0].items()
    replica = Replica(db, source, SLO)
    budget = await replica.sync()
    assert (budget.state, budget.total) == ("unknown", 0)
    assert "partial response" in budget.problem
    frontend.response_fields = {"warnings": ["PromQL info: metric might not be a counter"]}
    assert (await replica.sync()).bad == 3600
