"""Databases that the first release wrote open without loss, and their unfinished work continues."""

import json

import pytest
from sqlalchemy import MetaData, select

from burnwarden.store.codec import CODECS
from burnwarden.store.database import Database
from burnwarden.store.upgrades import UPGRADES
from tests.store.format_1 import Fixture
from tests.store.schemas import is_under, list_document_types, read_schemas
from tests.support.fakes.messages import Page
from tests.support.fakes.trackers import Ticket
from tests.support.prometheus import Prometheus
from tests.support.waiting import wait_until
from tests.support.webhooks import as_resolved

pytestmark = pytest.mark.empty_database

DOCUMENT_COLUMNS = {
    "incidents": ("state", "incident"),
    "actions": ("action", "action"),
    "budgets": ("state", "budget"),
    "drill_runs": ("run", "drill_run"),
    "job_states": ("state", "job_run"),
    "registers": ("value", None),
}


async def read_tables(db):
    def read_all(connection):
        metadata = MetaData()
        metadata.reflect(connection)
        return {
            table.name: [
                dict(row) for row in connection.execute(select(table).order_by(*table.primary_key)).mappings()
            ]
            for table in metadata.tables.values()
            if table.name != "alembic_version"
        }

    async with db.read() as connection:
        return await connection.run_sync(read_all)


def list_documents(tables):
    for table, (column, codec_name) in DOCUMENT_COLUMNS.items():
        for row in tables[table]:
            yield codec_name or row["name"].partition("/")[0], row[column]


def flatten_document(value, schema, path="$", location=()):
    """Yield the schema path, the exact location and the value of everything in a format 1 document."""
    yield path, location, value
    if isinstance(value, dict):
        for key, child in value.items():
            child_path = f"{path}.*" if f"{path}.*" in schema else f"{path}.{key}"
            yield from flatten_document(child, schema, child_path, (*location, key))
    elif isinstance(value, list):
        for index, child in enumerate(value):
            child_path = f"{path}[]" if f"{path}[]" in schema else f"{path}[{index}]"
            yield from flatten_document(child, schema, child_path, (*location, index))


async def test_migration_and_rewrite_lose_nothing(database_url):
    Fixture(database_url).load()
    list_document_types()
    db = Database(database_url)
    try:
        before = await read_tables(db)
        await db.migrate()
        after = await read_tables(db)
    finally:
        await db.close()

    for table, rows in before.items():
        assert [
            {name: new[name] for name in old} for old, new in zip(rows, after[table], strict=True)
        ] == rows

    schemas = read_schemas(1)
    unset_paths = {(name, path) for name in schemas for path in schemas[name] if not path.endswith("<key>")}
    for name, data in list_documents(after):
        codec, schema = CODECS[name], schemas[name]
        changed_paths = [path for upgrade in UPGRADES.get(name, ()) for path in upgrade.changed_paths]
        rewritten = codec.encode(codec.decode(data))
        assert codec.decode(rewritten) == codec.decode(data)
        new_values = {
            location: value for _, location, value in flatten_document(json.loads(rewritten), schema)
        }
        for path, location, value in flatten_document(json.loads(data), schema):
            if "default" not in schema[path] or value != schema[path]["default"]:
                unset_paths.discard((name, path))
            if not isinstance(value, dict | list) and not is_under(path, changed_paths):
                assert new_values.get(location, schema[path].get("default")) == value, f"{name} lost {path}"
    assert unset_paths == set(), "the fixture must set every stored field"
    assert {row["kind"] for row in before["incidents"]} == {
        "node",
        "slo",
        "alert",
        "system",
        "group",
        "hold",
        "storm",
    }
    unfinished_kinds = {f"={row['kind']}" for row in before["actions"] if row["finished_at"] is None}
    assert unfinished_kinds == set(schemas["action"]["$.kind"]["accepts"])


@pytest.fixture(scope="module")
def prometheus(start_shared):
    return start_shared(Prometheus())


def test_unfinished_work_continues(
    database_url, serve, kubernetes, prometheus, pagerduty, jira, webhook_receiver
):
    fixture = Fixture(database_url)
    for node in fixture.nodes:
        kubernetes.add_node(node["name"])
        kubernetes.patch_node(node["name"], node["patch"], manager="burnwarden")
    fixture.load(
        {node["name"]: kubernetes.get_node(node["name"])["metadata"]["uid"] for node in fixture.nodes}
    )
    cordoned_before = kubernetes.list_cordoned()
    old_pages = [Page(key, {"payload": {"summary": title}}, 0) for key, title in fixture.open_pages.items()]
    old_tickets = [Ticket(text="", fields={}, **ticket) for ticket in fixture.tickets]
    pagerduty.pages += old_pages
    jira.tickets += old_tickets
    service = serve(
        fixture.config,
        database_url=database_url,
        kubernetes=kubernetes.config,
        prometheus={"url": prometheus.url},
        destinations=[
            pagerduty.build_config(),
            jira.build_config(),
            webhook_receiver.build_config(handles=["notify"]),
        ],
    )

    def post_command(path, **body):
        return service.request("POST", f"/api/v1/{path}", json=body or None)

    def list_unfinished_kinds():
        return {action["kind"] for action in service.list_items("actions") if not action["finished_at"]}

    # Only the health checks stay unfinished, because Prometheus has no GPU series.
    wait_until(lambda: list_unfinished_kinds() == {"verify"}, description="the unfinished actions")
    assert any(action["result"] for action in service.list_items("actions", kind="verify"))
    assert [action["kind"] for action in service.list_items("actions", state="failed")] in ([], ["ticket"])
    assert kubernetes.list_cordoned() == cordoned_before - {"releasing"} | {"cordoning"}
    assert [page for page in pagerduty.open_pages if "CoolantLeak" in page.title]
    assert len([ticket for ticket in jira.open_tickets if "CertificateExpiring" in ticket.title]) == 1
    assert webhook_receiver.requests
    assert all(page.open for page in old_pages)

    # Operators' decisions still apply.
    assert "network maintenance" in json.dumps(service.get("status"))
    assert service.list_items("incidents", node="held")[0]["cordon"]["kept_by"] == "admin"
    assert service.get("nodes/planned")["state"] == "planned"
    allowed = {
        scope: service.http.get(f"/api/v1/policy/{scope}").json()["changes_allowed"]
        for scope in ("frozen", "excepted", "thawed")
    }
    assert allowed == {"frozen": False, "excepted": True, "thawed": True}
    assert "burning" in {freeze["scope"] for freeze in service.list_items("freezes")}
    assert "ml/pretrain" in {run["job"] for run in service.list_items("jobs")}
    wait_until(
        lambda: all(run["state"] != "running" for run in service.list_items("drill-runs", drill="capacity"))
    )

    # A repeated alert opens no second page, and the pause blocks a cordon until it ends.
    page_count = len(pagerduty.pages)
    service.send(
        *(
            alert
            for alert in fixture.alerts
            if alert["labels"]["alertname"] in ("EtcdNoLeader", "ErrorBudgetBurn")
        )
    )
    wait_until(lambda: list_unfinished_kinds() == {"verify"})
    assert len(pagerduty.pages) == page_count
    assert "blocked" not in kubernetes.list_cordoned()
    post_command("resume")
    wait_until(lambda: "blocked" in kubernetes.list_cordoned())

    # Pages and tickets are resolved under the keys that the first release gave them.
    service.send(*map(as_resolved, fixture.alerts))
    for node in kubernetes.list_cordoned() - {"held"}:
        post_command(f"nodes/{node}/release")
    wait_until(lambda: kubernetes.list_cordoned() == {"held"})
    post_command("nodes/held/release")
    for incident in service.list_items("incidents", kind="system", state="open"):
        service.http.post(f"/api/v1/incidents/{incident['id']}/close")

    def assert_all_resolved():
        assert [item.title for item in (*old_pages, *old_tickets) if item.open] == []
        return True

    wait_until(assert_all_resolved, ignore=(AssertionError,))
    assert len(old_pages) >= 5
    assert len(old_tickets) >= 5
