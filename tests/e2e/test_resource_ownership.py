"""Resources of another job, cluster or operator are not attributed to the node."""

from burnwarden.config.backends import SlurmSettings
from burnwarden.connectors.slurm.commands import CommandController
from burnwarden.domain.policy import ClusterName, Nodes
from burnwarden.domain.runbooks.health_query import build_health_query
from burnwarden.domain.runbooks.model import Release
from tests.e2e.harness import ServiceHarness, build_thermal_alert
from tests.support.prometheus import Prometheus

NOW = 1_700_000_000


async def test_slurm_job_name_cannot_inject_row_for_other_job(slurm):
    node, other_node, *_ = slurm.inventory
    other_job = slurm.add_job("bystander", [other_node])
    row = "\x1f".join([other_job, other_job, "RUNNING", "1", "0", "0", "0", "someone", "forged"])
    local_job = slurm.add_job(f"mine\x1e\n{row}", [node])
    commands = CommandController(SlurmSettings(conf=slurm.directory / "slurm.conf"))
    assert [(job.id, job.gpus) for job in await commands.list_jobs(node)] == [(local_job, 8)]


def test_health_query_ignores_same_node_name_in_other_cluster(start):
    history = "\n".join(f'temp{{node="gpu-1",cluster="{name}"}} 60 {NOW}' for name in ("a.1", "ab1", ""))
    query = build_health_query(Release(health="on_node(temp)"), ["gpu-1"], ClusterName(value="a.1"))
    result = start(Prometheus(history=history)).query(query, NOW)
    assert {series["metric"].get("cluster", "") for series in result} == {"a.1", ""}


def test_group_release_skips_node_held_by_operator(kubernetes):
    with ServiceHarness(kubernetes, kubernetes=kubernetes.config) as harness:
        held, *others = [harness.add_node(labels={Nodes().domain_label: "rack-9"}) for _ in range(3)]
        harness.service.send(*map(build_thermal_alert, (held, *others)))
        (group,) = {harness.wait_for_phase(node, "out")["group"] for node in (held, *others)}
        harness.post(f"nodes/{held}/hold", reason="board swap")
        harness.post(f"incidents/{group}/release")
        for node in others:
            harness.wait_for_close(node)
        assert harness.get_incident(held)["cordon"]["phase"] == "out"
        assert harness.is_cordoned(held)
