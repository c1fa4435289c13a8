"""One `kill -9` interrupts a run at every hop of the gate and burn drills, and the next replica cleans up."""

from functools import partial

from burnwarden.domain.drills.runs import HOPS
from tests.support.forkserver import build_launcher
from tests.support.service import BURNWARDEN
from tests.support.waiting import wait_until
from tests.workflows.drills.harness import CANARY, THERMAL, DrillHarness, get_hop, summarize_run

# Each SLO allows only one concurrent run.
BURNS = {
    "freeze": "checkpoint-success",
    "admission": "job-success",
    "thaw": "gpu-allocatable",
    "readmission": "node-readiness",
}
# Only a `repair` drill has these hops. The repair loop runs them, and has its own crash test.
REPAIR_HOPS = {"drain", "logs", "repair", "load-test", "health"}
HOP_NAMES = [name for name in HOPS if name not in REPAIR_HOPS]
GATE = {"kind": "gate", "alert": THERMAL, "expect": ["cordon", "page"]}
FILES = {f"at-{name}": {"kind": "burn", "slo": BURNS[name]} if name in BURNS else GATE for name in HOP_NAMES}


def test_after_kill_9_at_any_hop_the_next_replica_cleans_up(kubernetes, postgres_url, start):
    canaries = kubernetes.add_nodes(len(HOP_NAMES), "canary", labels=CANARY)
    config = {
        "kubernetes": kubernetes.config,
        "database_url": postgres_url,
        "guards": {"max_out": "100%", "max_new": "100%"},
        "outbox": {"lease": "6s", "longest_retry": "1s"},
    }
    harness = start(
        DrillHarness(
            config,
            files=FILES,
            drills={"destinations": ["hook"]},
            programs=[build_launcher("tests.workflows.drills.paused_service")],
            slos=BURNS.values(),
        )
    )
    runs = {name: harness.start_run(f"at-{name}") for name in HOP_NAMES}

    def is_parked(name):
        run = harness.read(runs[name])
        assert run["state"] in ("running", "skipped"), summarize_run(run)
        if run["state"] == "skipped":  # on a busy machine, a missed scrape can end the drill's alert
            runs[name] = harness.start_run(f"at-{name}")
        return run["state"] == "running" and get_hop(run, name)["detail"] == "parked"

    for name in HOP_NAMES:
        wait_until(partial(is_parked, name), 120, description=f"the hop {name}")
    assert len(kubernetes.list_cordoned()) >= 3  # those at the cordon, the notification and the dip
    assert not harness.service.get("policy/drill")["changes_allowed"]

    harness.service.kill()
    harness.service.program = BURNWARDEN
    harness.service.start()
    ended = {name: harness.wait_for_run(run) for name, run in runs.items()}

    stopped = "skipped the replica that was executing it stopped"
    assert {name: summarize_run(run) for name, run in ended.items()} == dict.fromkeys(HOP_NAMES, stopped)
    assert {get_hop(run, "cleanup")["state"] for run in ended.values()} == {"passed"}
    wait_until(
        lambda: harness.assert_nothing_is_left(kubernetes.list_cordoned) is None, ignore=(AssertionError,)
    )
    marks = (key for name in canaries for key in kubernetes.get_node(name)["metadata"].get("annotations", {}))
    assert [key for key in marks if "burnwarden" in key] == []
    latest = {event["key"]: event["event"] for event in harness.sink.events}
    assert set(latest.values()) == {"resolve"}
    assert harness.pager.requests == harness.jira.tickets == []
