"""The chart on a real API server and scheduler, which serves the Prometheus Operator's kinds without it."""

import pytest

from tests.deploy.chart import NAMESPACE, get_pod_template, install_chart, run_helm
from tests.support.processes import Process
from tests.support.programs import require_program
from tests.support.service import clean_environment
from tests.support.waiting import wait_until

BINDING = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicybindings/burnwarden-freeze"
OPTIONS = (
    "admissionPolicy",
    "serviceMonitor",
    "prometheusRule",
    "alertmanagerConfig",
    "grafanaDashboard",
    "networkPolicy",
)
ALL_OPTIONS = {name: {"enabled": True} for name in OPTIONS} | {
    "dryRun": False,
    "ingress": {"enabled": True, "host": "burnwarden.example.com", "tlsSecret": "tls", "className": "nginx"},
    "networkPolicy": {"enabled": True, "egress": [{"ports": [{"port": 443}]}]},
    "runbooks": {"files": {"mine.md": "text"}, "configMaps": ["more-runbooks"]},
    "tolerations": [{"operator": "Exists"}],
    "imagePullSecrets": [{"name": "registry"}],
    "env": [{"name": "TZ", "value": "UTC"}],
}


def set_matcher_strategy(cluster, namespace, strategy):
    spec = {"alertmanagerConfigMatcherStrategy": {"type": strategy}} if strategy else {}
    metadata = {"name": "main", "namespace": namespace}
    body = {
        "apiVersion": "monitoring.coreos.com/v1",
        "kind": "Alertmanager",
        "metadata": metadata,
        "spec": spec,
    }
    return cluster.get_object_path(cluster.create(body))


def test_a_first_install_is_a_dry_run_and_upgrades_to_every_option_and_back(cluster):
    first = install_chart(cluster)
    assert "DRY RUN" in first.stdout
    assert "--set dryRun=false" in first.stdout
    before = get_pod_template(cluster)

    active_install = install_chart(cluster, **ALL_OPTIONS)
    assert "ARMED" in active_install.stdout
    assert (
        first.stderr + active_install.stderr == ""
    )  # the API server warns of unknown fields and of unsafe pods
    assert get_pod_template(cluster)["metadata"] != before["metadata"]
    assert len(cluster.list(f"/apis/monitoring.coreos.com/v1/namespaces/{NAMESPACE}/prometheusrules")) == 3
    assert cluster.get(BINDING)["spec"]["paramRef"]["namespace"] == NAMESPACE

    install_chart(cluster)
    assert get_pod_template(cluster) == before
    assert cluster.get(BINDING) is None


@pytest.mark.parametrize(
    ("namespace", "strategy", "accepted"),
    [
        (NAMESPACE, None, False),
        ("default", "OnNamespaceExceptForAlertmanagerNamespace", False),
        (NAMESPACE, "OnNamespaceExceptForAlertmanagerNamespace", True),
        ("default", "None", True),
    ],
)
def test_a_route_that_the_operator_would_confine_to_one_namespace_is_rejected(
    cluster, namespace, strategy, accepted
):
    alertmanager = set_matcher_strategy(cluster, namespace, strategy)
    options = {"values": {"alertmanagerConfig": {"enabled": True}}, "kubeconfig": cluster.kubeconfig}
    result = run_helm("template", "--dry-run=server", "burnwarden", check=False, **options)
    cluster.delete(alertmanager)
    assert (result.returncode == 0) == accepted
    assert ("alertmanagerConfigMatcherStrategy" in result.stderr) != accepted


def test_scheduler_never_places_pod_on_gpu_node(cluster, start):
    install_chart(cluster, tolerations=[{"operator": "Exists"}])
    cluster.add_node("gpu-operator")
    cluster.add_node("gpu-gke", gpus=0, labels={"cloud.google.com/gke-accelerator": "nvidia-h100-80gb"})
    flags = [f"--kubeconfig={cluster.kubeconfig}", "--leader-elect=false", "--secure-port=0"]
    start(Process("kube-scheduler", [require_program("kube-scheduler"), *flags], env=clean_environment()))
    body = {"apiVersion": "v1", "kind": "Pod"} | get_pod_template(cluster)
    body["metadata"] |= {"name": "replica", "namespace": NAMESPACE}
    path = cluster.get_object_path(cluster.create(body))

    [condition] = wait_until(lambda: cluster.get(path)["status"].get("conditions"))
    assert "2 node(s) didn't match Pod's node affinity" in condition["message"]
    cluster.add_node("cpu", gpus=0, labels={"nvidia.com/gpu.present": "false"})
    assert wait_until(lambda: cluster.get(path)["spec"].get("nodeName")) == "cpu"
    cluster.delete(path)
    cluster.request("DELETE", "/api/v1/nodes")
