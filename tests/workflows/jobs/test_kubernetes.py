"""The job watch, on a real API server and Job controller. The tests act as scheduler and kubelet."""

import time

import pytest

from tests.e2e.harness import build_xid_79_alert
from tests.support import manifests
from tests.support.processes import Process
from tests.support.programs import require_program
from tests.support.service import Service
from tests.support.waiting import wait_until
from tests.support.webhooks import to_rfc3339

PODS = "/api/v1/namespaces/default/pods"
JOBSET, KUEUE = "jobset.x-k8s.io/v1alpha2", "kueue.x-k8s.io/v1beta1"


@pytest.fixture(scope="module")
def cluster(kubernetes_server):
    kubernetes_server.add_nodes(40)
    kubernetes_server.define_resource(JOBSET, "JobSet")
    kubernetes_server.define_resource(KUEUE, "Workload")
    flags = ["--controllers=job", "--secure-port=0", "--leader-elect=false"]
    command = [
        require_program("kube-controller-manager"),
        f"--kubeconfig={kubernetes_server.kubeconfig}",
        *flags,
    ]
    with Process("kube-controller-manager", command):
        yield kubernetes_server
    kubernetes_server.reset()


@pytest.fixture(scope="module")
def replicas(cluster, postgres):
    with postgres.create_temporary_database() as url:
        config = {"kubernetes": cluster.config, "database_url": url, "jobs": {"attribution_delay": "1s"}}
        with Service(config) as one, Service(config) as two:
            yield one, two


def format_now():
    return to_rfc3339(int(time.time()))


def submit_job(cluster, name, *, retries=0, **options):
    job = manifests.build_job(name, **options)
    job["spec"]["backoffLimit"] = retries
    return cluster.create(job)


def schedule_pods(cluster, job, *nodes):
    """Starts the job's waiting pods on these nodes, and returns their names."""

    def list_pending_pods():
        listed = cluster.list(PODS, labelSelector=f"job-name={job}", fieldSelector="spec.nodeName=")
        return [pod["metadata"]["name"] for pod in listed] if len(listed) == len(nodes) else None

    pods = wait_until(list_pending_pods, description=f"the pods of {job}")
    for pod, node in zip(pods, nodes, strict=True):
        cluster.request(
            "POST", f"{PODS}/{pod}/binding", json={"metadata": {"name": pod}, "target": {"name": node}}
        )
        cluster.patch_object(
            f"{PODS}/{pod}/status", {"status": {"phase": "Running", "startTime": format_now()}}
        )
    time.sleep(1.01 - time.time() % 1)  # like real pods, they end in a later second than they start
    return pods


def finish_pod(cluster, pod, code, reason="Error", **status):
    ended = {"exitCode": code, "reason": reason, "finishedAt": format_now()}
    container = {"name": "main", "image": "", "imageID": "", "state": {"terminated": ended}}
    status |= {"phase": "Failed" if code else "Succeeded", "containerStatuses": [container]}
    cluster.patch_object(f"{PODS}/{pod}/status", {"status": status})


def build_condition(kind, reason):
    return {
        "conditions": [{"type": kind, "status": "True", "reason": reason, "lastTransitionTime": format_now()}]
    }


def wait_for_runs(service, job):
    """Wait for the job's final run, and return all its runs, oldest first."""

    def list_final_runs():
        listed = service.list_items("jobs", job=f"default/{job}")[::-1]
        return listed if listed and listed[-1]["final"] else None

    return wait_until(list_final_runs, description=f"the end of {job}", interval=0.2)


def test_user_failure_is_reattributed_when_node_alert_arrives(cluster, replicas):
    service = replicas[0]
    submit_job(cluster, "gang", pods=2)
    submit_job(cluster, "greedy")
    submit_job(cluster, "no-gpu", gpus=0)
    finish_pod(cluster, *schedule_pods(cluster, "no-gpu", "gpu-0002"), 1)
    started_at = time.time()
    for pod in schedule_pods(cluster, "gang", "gpu-0000", "gpu-0001"):
        finish_pod(cluster, pod, 1)
    finish_pod(cluster, *schedule_pods(cluster, "greedy", "gpu-0001"), 137, "OOMKilled")
    (run,) = wait_for_runs(service, "gang")
    assert (run["cause"], run["nodes"], run["source"]) == ("user", ["gpu-0000", "gpu-0001"], "watch")
    wait_for_runs(service, "greedy")

    replicas[1].send(build_xid_79_alert("gpu-0001", starts_at=started_at))
    wait_until(lambda: wait_for_runs(service, "gang")[0]["cause"] == "infra")
    assert wait_for_runs(service, "gang")[0]["blamed_nodes"] == ["gpu-0001"]
    assert [run["cause"] for run in wait_for_runs(service, "greedy")] == ["user"]
    assert service.list_items("jobs", job="default/no-gpu") == []


def test_burnwarden_eviction_is_infra_and_successful_retry_is_final(cluster, replicas):
    service = replicas[0]
    submit_job(cluster, "evicted", retries=1)
    (first,) = schedule_pods(cluster, "evicted", "gpu-0003")
    service.send(build_xid_79_alert("gpu-0003"))
    wait_until(lambda: first in cluster.list_terminating())
    finish_pod(cluster, first, 143)
    finish_pod(cluster, *schedule_pods(cluster, "evicted", "gpu-0004"), 0, "Completed")
    listed = [(run["cause"], run["final"], run["nodes"]) for run in wait_for_runs(service, "evicted")]
    assert listed == [("infra", False, ["gpu-0003"]), ("succeeded", True, ["gpu-0004"])]


def test_lost_node_preemption_and_deletion_have_distinct_causes(cluster, replicas):
    expected = {"lost": "infra", "preempted": "preempted", "deleted": "cancelled"}
    jobs = {name: submit_job(cluster, name) for name in expected}
    pods = {name: schedule_pods(cluster, name, "gpu-0005")[0] for name in expected}
    finish_pod(cluster, pods["lost"], 137, **build_condition("DisruptionTarget", "DeletionByTaintManager"))
    finish_pod(
        cluster, pods["preempted"], 137, **build_condition("DisruptionTarget", "PreemptionByScheduler")
    )
    cluster.delete(cluster.get_object_path(jobs["deleted"]))
    assert {name: run["cause"] for name in expected for run in wait_for_runs(replicas[0], name)} == expected


def test_kueue_workload_represents_jobset_and_its_jobs(cluster, replicas):
    jobset = cluster.create({"apiVersion": JOBSET, "kind": "JobSet", "metadata": {"name": "set"}})
    metadata = {"name": "jobset-set-1a2b3", "ownerReferences": manifests.build_owner_references(jobset)}
    workload = {"apiVersion": KUEUE, "kind": "Workload", "metadata": metadata}
    cluster.create(workload, build_condition("Admitted", "Admitted"))
    parts = {"set-a": "gpu-0006", "set-b": "gpu-0007"}
    for name in parts:
        submit_job(cluster, name, owner=jobset)
    for name, node in parts.items():
        finish_pod(cluster, *schedule_pods(cluster, name, node), 0, "Completed")
    cluster.patch_object(
        f"{cluster.get_object_path(workload)}/status", {"status": build_condition("Finished", "Succeeded")}
    )
    (run,) = wait_for_runs(replicas[0], "set")
    assert (run["kind"], run["cause"], run["nodes"]) == ("JobSet", "succeeded", list(parts.values()))
    assert replicas[0].list_items("jobs", job="default/set-a") == []


def test_a_restarted_replica_records_nothing_twice_and_exports_the_same_totals(cluster, replicas):
    def list_counter_lines(service):
        return [line for line in service.get("/metrics").splitlines() if line.startswith("job_terminations")]

    one, two = replicas
    before = one.get("jobs")["total"]
    for replica in replicas:
        replica.kill()
    submit_job(cluster, "unseen")
    finish_pod(cluster, *schedule_pods(cluster, "unseen", "gpu-0008"), 0, "Completed")
    for replica in replicas:
        replica.start()
    wait_for_runs(two, "unseen")
    assert one.get("jobs")["total"] == before + 1
    ended = one.get("jobs", final=True)["total"]
    wait_until(lambda: sum(float(line.split()[1]) for line in list_counter_lines(one)) == ended)
    wait_until(lambda: list_counter_lines(two) == list_counter_lines(one))
