"""The manual's completion hook, run by a real Slurm."""

import re
import sys
from pathlib import Path

from tests.support.programs import ROOT
from tests.support.service import TOKENS
from tests.support.slurm import Slurm, build_nodes
from tests.support.waiting import wait_until


def test_the_documented_hook_reports_each_end_with_its_cause(start, serve):
    slurm = Slurm(build_nodes(3))
    hook, token = slurm.directory / "report-job.sh", slurm.directory / "token"
    hook.touch(0o755)
    token.write_text(TOKENS["jobs"])
    with slurm.conf.open("a") as conf:
        conf.write(f"JobCompType=jobcomp/script\nJobCompLoc={hook}\n")
    start(slurm).start_daemons(*build_nodes(3))
    service = serve(slurm=slurm.config)
    script = re.search(r"(#!/bin/sh.*?)```", (ROOT / "docs/jobs.md").read_text(), re.DOTALL)[1]
    for documented, here in {
        "http://burnwarden.example:9810": service.url,
        "/etc/burnwarden/jobs-token": token,
        "/usr/local/bin/burnwarden": Path(sys.executable).with_name("burnwarden"),
    }.items():
        assert documented in script
        script = script.replace(documented, str(here))
    hook.write_text(script.replace("\n", f"\nexport SLURM_CONF={slurm.conf}\n", 1))

    def submit_batch_job(command):
        flags = ("--parsable", "--mem=100", "--output=/dev/null", "--nodelist=gpu-0000", "--gres=gpu:1")
        return slurm.run("sbatch", *flags, f"--wrap={command}").stdout.strip()

    lost = slurm.add_job("lost", ["gpu-0001"], requeue=False)
    cancelled = slurm.add_job("cancelled", ["gpu-0002"])
    expected = {
        submit_batch_job("true"): "succeeded",
        submit_batch_job("exit 3"): "user",
        lost: "infra",
        cancelled: "cancelled",
    }
    slurm.run("scancel", cancelled)
    slurm.update("gpu-0001", State="DOWN", Reason="power")
    wait_until(lambda: service.get("jobs")["total"] == len(expected), interval=0.2)
    assert {run["job"]: run["cause"] for run in service.list_items("jobs")} == expected
    (run,) = service.list_items("jobs", cause="infra")
    assert (run["blamed_nodes"], run["gpus"]) == (["gpu-0001"], 8)
    assert [run["gpus"] for run in service.list_items("jobs", cause="user")] == [1]
