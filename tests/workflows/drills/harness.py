"""Burnwarden with the real Prometheus and Alertmanager that a drill needs."""

import copy
import json
from contextlib import ExitStack

from burnwarden.config.slos import SloSettings, load_slos
from burnwarden.domain.units import Duration
from burnwarden.slo.generate import build_rule_groups
from burnwarden.slo.rules import build_rule_file
from burnwarden.slo.timing import BurnWindow, Timing
from tests.support.alertmanager import Alertmanager
from tests.support.destinations import FakeJira, FakePagerDuty, FakeWebhook
from tests.support.processes import create_temporary_directory
from tests.support.prometheus import Prometheus, ScrapeTarget
from tests.support.service import BURNWARDEN, Service
from tests.support.waiting import wait_until

CANARY = {"burnwarden/canary": "true"}
THERMAL = "GpuThermalHeadroomCritical"
# A healthy node that exports an input for every bundled gate.
EXPORTED_METRICS = """\
DCGM_FI_DEV_GPU_TEMP_CELSIUS{hostname="real",gpu="0"} 60
DCGM_FI_DEV_XID_ERROR{hostname="real",gpu="0",err_code="0"} 0
DCGM_FI_DEV_ROW_REMAP_FAILED{hostname="real",gpu="0"} 0
DCGM_FI_DEV_ROW_REMAP_PENDING{hostname="real",gpu="0"} 0
DCGM_FI_DEV_ROW_REMAP_UNCORRECTABLE_TOTAL{hostname="real",gpu="0"} 0
DCGM_FI_DEV_NVLINK_CRC_ERROR_TOTAL{hostname="real",gpu="0"} 0
DCGM_FI_DEV_NVLINK_RECOVERY_TOTAL{hostname="real",gpu="0"} 0
amd_gpu_health{hostname="real",gpu_id="1"} 1
amd_gpu_ecc_uncorrect_total{hostname="real",gpu_id="1"} 0
gpu_silent_corruption_total{hostname="real",gpu="0"} 0
node_infiniband_state_id{device="mlx5_0",port="1"} 4
node_infiniband_link_downed_total{device="mlx5_0",port="1"} 0
"""
_RULES = {"for": "0s", "burn_windows": [{"alert": "page", "long": "20s", "short": "5s", "factor": 14}]}
_TIMING = Timing(
    pending=Duration(0),
    burn_windows=(BurnWindow(alert="page", long=Duration(20), short=Duration(5), factor=14),),
)


def build_production_rules(slos=()):
    """Return the output of `burnwarden rules` with short timings, for `slos` and gpu-allocatable only."""
    generated = build_rule_file(
        build_rule_groups(load_slos(SloSettings()), _TIMING, parts=("gates", "slos")), _TIMING
    )
    retained = ("burnwarden-gates", *(f"burnwarden-slo-{name}" for name in ("gpu-allocatable", *slos)))
    generated["groups"] = [group for group in generated["groups"] if group["name"] in retained]
    # With no `for`, these would fire for the cordons that tests make, and after one failed scrape.
    omitted_alerts = ("GpuAllocatableBelowSLO", "SloDataMissing")
    for group in generated["groups"]:
        group["rules"] = [rule for rule in group["rules"] if rule.get("alert") not in omitted_alerts]
    return generated


def edit_rule(rules, name, **changes):
    """Return a copy with each function in `changes` applied to rule `name`, or without the rule if none."""
    rules = copy.deepcopy(rules)
    for group in rules["groups"]:
        for rule in [rule for rule in group["rules"] if name in (rule.get("alert"), rule.get("record"))]:
            rule.update({key: change(rule.get(key)) for key, change in changes.items()})
            if not changes:
                group["rules"].remove(rule)
    return rules


class DrillHarness(ExitStack):
    """`files` maps names to drills. Drill notifications go to `sink`, real ones to `pager` and `jira`.

    One replica runs for each of `programs`, where None is the unmodified service.
    """

    def __init__(self, config, *, files=(), drills=(), programs=(None,), more_rules=(), slos=()):
        super().__init__()
        self._config, self._drills, self._programs = config, dict(drills), programs
        self.rules = build_production_rules(slos)
        self.rules["groups"].append({"name": "own", "rules": list(more_rules)})
        self.directory = create_temporary_directory("drills")
        for kind in ("drills", "runbooks"):
            (self.directory / kind).mkdir()
        for name, drill in dict(files).items():
            (self.directory / f"drills/{name}.yaml").write_text(json.dumps(drill))

    def __enter__(self):
        with ExitStack() as stack:
            self._start(stack)
            self.enter_context(stack.pop_all())
        return self

    def _start(self, stack):
        start = stack.enter_context
        self.pager, self.jira, self.sink = start(FakePagerDuty()), start(FakeJira()), start(FakeWebhook())
        self.exporter = start(ScrapeTarget(EXPORTED_METRICS))
        self.prometheus, self.alertmanager = Prometheus(rules=self.rules), Alertmanager()
        config = {
            "prometheus": {"url": self.prometheus.url},
            "alertmanager": {"urls": [self.alertmanager.url], "reconcile_every": "1s"},
            "destinations": [
                self.pager.build_config(),
                self.jira.build_config(),
                self.sink.build_config(handles=[]),
            ],
            "slos": {"rules": _RULES},
            "runbooks": {"dir": self.directory / "runbooks"},
            "jobs": {"watch": False},
            "drills": {"dir": self.directory / "drills", "scheduled": "never", "deadlines": {"hop": "60s"}}
            | self._drills,
        } | self._config
        self.services = [Service(config, program=program or BURNWARDEN) for program in self._programs]
        self.service = self.services[0]
        self.routing = self.service.build_alertmanager_config(group_by=["alertname", "burnwarden_drill"])
        self.alertmanager.config = self.routing
        self.prometheus.alertmanagers = [self.alertmanager.url]
        self.targets = self.prometheus.targets = {
            "exporter": self.exporter.url,
            "burnwarden": [f"{service.url}/metrics" for service in self.services],
            "burnwarden-drills": [f"{service.url}/metrics/drills" for service in self.services],
        }
        servers = (self.prometheus, self.alertmanager, *self.services)
        for server in servers:  # start them concurrently
            stack.callback(server.close)
            server.start(wait=False)
        for server in servers:
            server.wait_ready()

    def start_run(self, name):
        return self.service.request("POST", f"/api/v1/drills/{name}/runs")

    def read(self, run):
        return self.service.get(f"drill-runs/{run['id']}")

    def wait_for_run(self, run):
        return wait_until(
            lambda: (current_run := self.read(run))["state"] != "running" and current_run,
            150,
            description="the run's end",
            interval=0.2,
        )

    def run(self, name):
        return self.wait_for_run(self.start_run(name))

    def wait_for_hop(self, run, name, detail=""):
        """Wait until the run has started hop `name`, and that hop's detail contains `detail`."""

        def has_reached_hop():
            current_run = self.read(run)
            assert current_run["state"] == "running" or (
                current_run["hops"] and get_hop(current_run, name)["started_at"]
            ), summarize_run(current_run)
            return (
                get_hop(current_run, name)["started_at"]
                and detail in get_hop(current_run, name)["detail"]
                and current_run
            )

        return wait_until(has_reached_hop, description=f"the hop {name}")

    def assert_nothing_is_left(self, cordoned):
        service = self.service
        assert cordoned() == set()
        assert service.http.get("/metrics/drills").text == ""
        assert service.get("policy/drill")["changes_allowed"]
        assert [
            i["title"] for i in service.list_items("incidents", state="open") if i["kind"] != "system"
        ] == []
        assert [a for a in service.list_items("actions", state="failed") if a["kind"] == "cordon"] == []
        assert [page.title for page in self.pager.open_pages if "[DRILL]" in page.title] == []


def get_hop(run, name):
    return next(hop for hop in run["hops"] if hop["name"] == name)


def summarize_run(run):
    """Return the state, failed hop and reason, so that a failed assertion shows the cause."""
    return " ".join(filter(None, (run["state"], run["broken_hop"], run["reason"])))
