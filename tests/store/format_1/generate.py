"""Writes the format 1 fixtures in this directory. They are frozen: run this only to add a case.

Run it in a checkout of the released commit, whose service and test servers it uses:

    git worktree add ../released 37faa88 && cd ../released && make .venv/.dev servers
    PYTHONPATH=. .venv/bin/python PATH/TO/generate.py sqlite    # then: postgres

`NAME.sql` is the database. `NAME.json` is the state of the cluster, the pager and the tracker.
"""

import asyncio
import json
import os
import sqlite3
import sys
import time
from contextlib import ExitStack, closing
from pathlib import Path

import msgspec
from burnwarden.domain.budgets.standing import Budget
from burnwarden.domain.storms import Tide
from burnwarden.store.registers import CONTROLS, Register
from burnwarden.workflows.arming import Seen
from burnwarden.workflows.senders import Heard
from msgspec import inspect

from burnwarden.domain.drills.runs import Run as DrillRun
from burnwarden.domain.incidents.model import Action, Incident
from burnwarden.domain.jobs.runs import Run as JobRun
from burnwarden.domain.jobs.runs import Totals
from burnwarden.store import budgets, drills, incidents, jobs, outbox, retention, tables
from burnwarden.store.database import Database
from tests.support.destinations import FakeJira, FakePagerDuty, FakeWebhook
from tests.support.kubernetes import Kubernetes
from tests.support.postgres import Postgres
from tests.support.processes import scratch
from tests.support.programs import run
from tests.support.prometheus import Prometheus
from tests.support.service import Service
from tests.support.waiting import wait_until
from tests.support.webhooks import alert, resolved, rfc3339

OUTPUT_DIRECTORY = Path(__file__).parent
RACK_NODES = ["rack-a", "rack-b", "rack-c"]
NODES = ["draining", "held", "soaking", "broken", "cordoning", "releasing", "blocked", "planned", "spare"]


def build_thermal_alert(node):
    return alert("GpuThermalHeadroomCritical", Hostname=node, gpu=3, severity="critical")


def run_scenario(service, cluster, pager, tracker):
    """Return the alerts that were sent, and the nodes as they were when the API server was suspended."""
    alerts = []

    def send(*new_alerts):
        alerts.extend(new_alerts)
        service.send(*new_alerts)

    def post(path, **body):
        return service.call("POST", f"/api/v1/{path}", json=body or None)

    def wait_for_action(kind, *states, count=1):
        wait_until(
            lambda: sum(a["state"] in states for a in service.items("actions", kind=kind)) >= count, what=kind
        )

    post("drills/capacity/runs")
    send(alert("Watchdog"))
    soaking = build_thermal_alert("soaking")
    broken = alert("GpuXidFatal", Hostname="broken", xid=79, severity="critical")
    send(build_thermal_alert("draining"), soaking, broken)
    post("nodes/held/hold", reason="a new cable is on order")
    post("nodes/releasing/hold", reason="firmware update")
    wait_for_action("cordon", "done", count=5)
    wait_for_action("page", "done", count=2)
    service.send(resolved(soaking), resolved(broken))
    send(*(alert("GpuXidFatal", Hostname=node, xid=79, severity="critical") for node in RACK_NODES))
    send(alert("EtcdNoLeader", severity="critical"), alert("DiskFillingUp", severity="warning"))
    send(alert("ErrorBudgetBurn", slo="job-success", severity="critical"))
    send(*(alert("SwitchDown", switch=index, severity="critical") for index in range(7)))

    now = time.time()
    post("maintenance", reason="BIOS update", duration="6h", nodes=["planned"], labels={"row": "7"})
    for scope in ("frozen", "excepted", "thawed"):
        post("freezes", scope=scope, reason="quarter end", duration="12h")
    post("exceptions", scope="excepted", reason="security fix", duration="2h")
    post("thaws", scope="thawed", reason="quarter closed")
    slo = service.items("budgets")[0]["name"]
    post(f"budgets/{slo}/exclusions", start=rfc3339(now - 7200), end=rfc3339(now - 3600), reason="power test")
    post("jobs", job="ml/pretrain", state="failed", started_at=rfc3339(now - 3600), nodes=["broken"])
    wait_until(lambda: len(cluster.cordoned()) == 8, what="the cordons")
    post("pause", reason="network maintenance")
    send(build_thermal_alert("blocked"))
    for kind in ("group", "hold", "storm"):
        wait_until(lambda kind=kind: service.items("incidents", kind=kind), what=kind)

    def is_delivered():
        actions = service.items("actions")
        return all(action["finished_at"] for action in actions if action["destination"])

    wait_until(is_delivered)

    # Outages leave the remaining actions unfinished.
    tracker.fail(403, times=1)
    send(alert("FanSlow", severity="warning"))
    wait_until(lambda: service.items("incidents", kind="system"))
    wait_until(is_delivered)
    nodes = cluster.list("/api/v1/nodes")
    pager.fail(503)
    tracker.fail(503)
    cluster.suspend()
    send(alert("CoolantLeak", severity="critical"), alert("CertificateExpiring", severity="warning"))
    post("nodes/cordoning/cordon", reason="suspect NIC")
    post("nodes/releasing/release", reason="firmware updated")
    wait_for_action("cordon", "pending", "running")
    wait_for_action("uncordon", "pending", "running")
    service.kill()
    cluster.resume()
    return alerts, nodes


def build_value(type_info, name, default, now):
    """Build JSON in which every field differs from its default."""
    match type_info:
        case inspect.StructType(fields=fields, array_like=is_array):
            values = {f.encode_name: build_value(f.type, f.name, f.default, now) for f in fields}
            return list(values.values()) if is_array else values
        case inspect.UnionType(types=types):
            return build_value(
                [each for each in types if not isinstance(each, inspect.NoneType)][-1], name, default, now
            )
        case inspect.LiteralType(values=values):
            return next(value for value in reversed(values) if value != default)
        case inspect.DictType(key_type=key_type, value_type=value_type):
            return {build_value(key_type, name, None, now): build_value(value_type, name, None, now)}
        case inspect.TupleType(item_types=item_types):
            return [build_value(item_type, name, None, now) for item_type in item_types]
        case inspect.CollectionType(item_type=item_type):
            return [build_value(item_type, name, None, now)]
        case inspect.BoolType():
            return default is not True
        case inspect.IntType():
            return 1000 + len(name)
        case inspect.FloatType():
            return round(now) - 600 + len(name) + 0.5 if name.endswith(("_at", "since")) else len(name) / 32
    return f"sample {name}"


def build_document(document_type, **overrides):
    values = build_value(inspect.type_info(document_type), "", None, time.time())
    return msgspec.convert(values | overrides, document_type)


async def add_remaining_documents(connection):
    """Store what the scenario cannot reach: one inactive document of each type with every field set."""
    now = time.time()
    incident = build_document(Incident, key="system/every-field", kind="system", subject="every-field")
    columns = dict(
        zip(incidents._COLUMNS, incidents._row(incident, None, incidents._encode(incident)), strict=True)
    )
    inactive = {"due_at": None, "phase": None, "attention": False, "group_id": None}
    insert = tables.incidents.insert().values(columns | inactive).returning(tables.incidents.c.id)
    await outbox.add(connection, [(await connection.scalar(insert), build_document(Action))], now)
    budget = build_document(Budget)
    await budgets.save(connection, budget)
    await drills.add(connection, build_document(DrillRun), now)
    await jobs.save(connection, [build_document(JobRun, id=0)])
    await jobs.TOTALS.write(connection, build_document(Totals))
    await retention.note_deleted(connection, [now - 86400])
    await Register("storms/removed/page", Tide).write(connection, build_document(Tide))
    await Register("replicas", Seen).write(connection, build_document(Seen))
    await Register("senders", Heard).write(connection, build_document(Heard))
    controls = await CONTROLS.lock(connection)
    controls.holding = True
    await CONTROLS.write(connection, controls)

    latest = await incidents.latest(connection, ["slo/job-success", "node/held"])
    slo_id, held_id = latest["slo/job-success"].incident.id, latest["node/held"].incident.id
    slo_incident = msgspec.structs.replace(latest["slo/job-success"].incident, id=0, frozen=["burning"])
    await connection.execute(
        tables.incidents.update().filter_by(id=slo_id).values(state=incidents._encode(slo_incident))
    )
    unfinished = [
        (slo_id, Action(kind="freeze", reason="the budget is burning", scope="burning")),
        (slo_id, Action(kind="thaw", reason="the burn has ended", scope="recovered")),
        (slo_id, Action(kind="notify", reason="the budget is burning", destination="hook", topic="notify")),
        (held_id, Action(kind="disown", reason="stale labels")),
    ]
    await outbox.add(connection, unfinished, now)


async def complete_database(url):
    db = Database(url)
    await db.write(add_remaining_documents)
    await db.close()


def dump_sqlite(url):
    def show_blob(line):
        head, marker, rest = line.rpartition(",X'")
        if not marker:
            return line
        data, _, tail = rest.partition("'")
        return f"{head},CAST('{bytes.fromhex(data).decode().replace("'", "''")}' AS BLOB){tail}"

    with closing(sqlite3.connect(url.removeprefix("sqlite:///"))) as connection:
        return [show_blob(line) for line in connection.iterdump()]


def dump_postgres(url):
    env = os.environ | {"PGOPTIONS": "-c bytea_output=escape"}
    lines = run("pg_dump", "--inserts", "--no-owner", "--dbname", url, env=env).stdout.splitlines()
    return [line for line in lines if line and not line.startswith(("--", "\\"))]


def describe_node(node):
    metadata = node["metadata"]
    labels, annotations = (
        {key: value for key, value in metadata.get(part, {}).items() if "burnwarden" in key or "rack" in key}
        for part in ("labels", "annotations")
    )
    patch = {"metadata": {"labels": labels, "annotations": annotations}}
    if node["spec"].get("unschedulable"):
        patch["spec"] = {"unschedulable": True}
    return {"name": metadata["name"], "uid": metadata["uid"], "patch": patch}


def write_fixture(name):
    with ExitStack() as stack:
        start = stack.enter_context
        url = start(Postgres()).create_database() if name == "postgres" else f"sqlite:///{scratch('db')}/db"
        cluster, prometheus = start(Kubernetes()), start(Prometheus())
        pager, tracker, hook = start(FakePagerDuty()), start(FakeJira()), start(FakeWebhook())
        for node in NODES:
            cluster.add_node(node)
        for node in RACK_NODES:
            cluster.add_node(node, labels={"topology.kubernetes.io/rack": "rack-7"})
        cluster.add_job("pretrain", ["draining"])
        config = {
            "cluster": {"value": "eu-1"},
            "guards": {"max_out": "100%", "max_new": "100%"},
            "storms": {"alike": 5, "total": 1000},
            "budgets": {"scopes": ["frozen", "excepted", "thawed", "burning", "recovered"]},
        }
        servers = {
            "database_url": url,
            "kubernetes": cluster.config,
            "prometheus": {"url": prometheus.url},
            "destinations": [pager.config(), tracker.config(), hook.config(handles=["notify"])],
        }
        alerts, nodes = run_scenario(start(Service(config | servers)), cluster, pager, tracker)
        asyncio.run(complete_database(url))
        lines = dump_postgres(url) if name == "postgres" else dump_sqlite(url)
        state = {
            "written_at": time.time(),
            "config": config,
            "nodes": [describe_node(node) for node in nodes],
            "alerts": alerts,
            "open_pages": {page.key: page.title for page in pager.open_pages},
            "tickets": [
                {"ref": ticket.ref, "title": ticket.title, "labels": ticket.labels, "open": ticket.open}
                for ticket in tracker.tickets
            ],
        }
    (OUTPUT_DIRECTORY / f"{name}.sql").write_text("\n".join(lines) + "\n")
    (OUTPUT_DIRECTORY / f"{name}.json").write_text(json.dumps(state, indent=1) + "\n")


if __name__ == "__main__":
    write_fixture(sys.argv[1])
