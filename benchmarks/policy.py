"""Throughput of the policy endpoint, and the delay until another replica sees a freeze."""

import statistics
import sys
import time

from benchmarks.load import format_milliseconds, print_result, run_wrk
from tests.support.processes import HttpServer
from tests.support.programs import ROOT
from tests.support.service import Service, build_auth_header


class Bare(HttpServer):
    ready_path = "/"

    def build_command(self):
        flags = ["--loop=uvloop", "--http=httptools", "--no-access-log", "--no-server-header"]
        return [sys.executable, "-m", "uvicorn", "benchmarks.bare:app", f"--port={self.port}", *flags]


def measure_policy(harness):
    with harness.run_service(cluster=False) as service, Bare("bare", cwd=ROOT) as bare:
        url = f"{service.url}/api/v1/policy/cluster"
        rounds = [
            (
                run_wrk(url, harness.seconds, headers=build_auth_header("read"))[1],
                run_wrk(bare.url, harness.seconds)[1],
            )
            for _ in range(harness.rounds)
        ]
        service_rate, baseline_rate = map(statistics.median, zip(*rounds, strict=True))
        print_result(
            "Policy status",
            f"{service_rate:,.0f}/s; a bare route {baseline_rate:,.0f}/s; "
            f"{service_rate / baseline_rate:.0%} of it",
        )
        with Service({"database_url": service.config["database_url"]}) as other:
            times = []
            for verb, allowed in [("freeze", False), ("thaw", True)] * 10:
                started = time.perf_counter()
                service.request("POST", f"/api/v1/{verb}s", json={"scope": "cluster", "reason": "benchmark"})
                while other.get("policy/cluster")["changes_allowed"] != allowed:
                    assert time.perf_counter() - started < 30
                times.append(time.perf_counter() - started)
        print_result(
            "A freeze or thaw shows on another replica", f"at worst {format_milliseconds(max(times))}"
        )
