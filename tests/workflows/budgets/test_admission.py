"""The admission policy and its ConfigMap, on a real API server."""

import asyncio
import json

import pytest
import yaml

from burnwarden.config.backends import KubernetesSettings
from burnwarden.config.budgets import AdmissionSettings
from burnwarden.connectors.errors import ConflictError, ConnectorError
from burnwarden.connectors.kubernetes.client import Client
from burnwarden.connectors.kubernetes.freeze import FreezeMap
from burnwarden.store.database import Database
from burnwarden.workflows.budgets import freeze_publisher
from tests.support.waiting import wait_until
from tests.workflows.budgets.cluster import (
    CONFIG_MAP,
    GATES,
    build_workload,
    install_policy,
    is_change_denied,
    set_image,
)
from tests.workflows.budgets.harness import Replica, ScriptedSource, build_slo

BREAK_GLASS_ANNOTATION = "burnwarden/break-glass"
MERGE = {"Content-Type": "application/merge-patch+json"}


def build_image_patch(**metadata):
    containers = [{"name": "app", "image": "app:2"}]
    return {"metadata": metadata, "spec": {"template": {"spec": {"containers": containers}}}}


def try_patch(cluster, stored, patch):
    path = cluster.get_object_path(stored)
    return cluster.http.patch(path, content=json.dumps(patch), headers=MERGE, params={"dryRun": "All"})


@pytest.fixture(scope="module")
def cluster(kubernetes_server):
    install_policy(kubernetes_server, frozen={"platform": "the budget is spent"})
    yield kubernetes_server
    kubernetes_server.reset()


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet", "DaemonSet"])
def test_a_new_pod_template_is_rejected_with_the_reason(cluster, kind):
    rejection = try_patch(cluster, cluster.create(build_workload("plain", kind)), build_image_patch())
    assert rejection.status_code == 403
    assert "frozen scope platform: the budget is spent" in rejection.json()["message"]


def test_scaling_jobs_and_other_namespaces_are_admitted(cluster):
    scaled = cluster.create(build_workload("scaled"))
    assert try_patch(
        cluster, scaled, {"spec": {"replicas": 5}, "metadata": {"labels": {"a": "b"}}}
    ).is_success
    cluster.run_kubectl("-n", "platform", "scale", "deployment/scaled", "--replicas=3")
    cluster.add_job("training", [], namespace="platform")
    cluster.add_namespace("other")
    cluster.patch_object("/api/v1/namespaces/other", {"metadata": {"labels": {"burnwarden/scope": "other"}}})
    for namespace in ("default", "other"):
        assert try_patch(
            cluster, cluster.create(build_workload("free", namespace=namespace)), build_image_patch()
        ).is_success


@pytest.mark.parametrize(
    ("label", "value"), [("name", "burnwarden"), ("name", "gpu-operator"), ("managed-by", "gpu-operator")]
)
def test_gpu_operator_and_burnwarden_workloads_are_exempt_but_labels_cannot_be_added_to_bypass(
    cluster, label, value
):
    labels = {f"app.kubernetes.io/{label}": value}
    assert try_patch(
        cluster, cluster.create(build_workload(f"{label}-{value}", labels=labels)), build_image_patch()
    ).is_success
    other = cluster.create(build_workload(f"not-{label}-{value}"))
    assert try_patch(cluster, other, build_image_patch(labels=labels)).status_code == 403


def test_gpu_operator_service_account_is_exempt(cluster):
    cluster.create(build_workload("driver", "DaemonSet"))
    rules = [{"apiGroups": ["apps"], "resources": ["daemonsets"], "verbs": ["get", "patch"]}]
    account = cluster.create_service_account("gpu-operator", "gpu-operator", rules=rules)
    cluster.run_kubectl("-n", "platform", "set", "image", "daemonset/driver", "app=app:2", kubeconfig=account)


def test_only_new_break_glass_annotation_bypasses_freeze(cluster):
    def apply_manifest(image, reason):
        manifest = build_workload("git", image=image, annotations={BREAK_GLASS_ANNOTATION: reason})
        return cluster.run_kubectl("apply", "-f-", input=json.dumps(manifest), check=False).returncode == 0

    assert apply_manifest("app:1", "last year's fix")
    assert not apply_manifest("app:3", "last year's fix")
    assert not apply_manifest("app:3", " ")
    assert apply_manifest("app:3", "today's fix")
    cluster.patch_object(
        cluster.get_object_path(build_workload("git")),
        build_image_patch(annotations={BREAK_GLASS_ANNOTATION: "a rollback by hand"}),
    )
    assert not apply_manifest("app:4", "today's fix")


def test_reinstalled_policy_sees_new_freezes(cluster):
    manifests = list(yaml.safe_load_all((GATES / "admission-policy.yaml").read_text()))
    removed = [
        manifest
        for manifest in manifests
        if "helm.sh/resource-policy" not in manifest["metadata"].get("annotations", ())
    ]
    for manifest in removed:
        cluster.delete(cluster.get_object_path(manifest))
    wait_until(lambda: not is_change_denied(cluster))
    for manifest in removed:
        cluster.create(manifest)
    cluster.patch_object(CONFIG_MAP, {"data": {"platform": "the budget is spent again"}})
    wait_until(lambda: "spent again" in set_image(cluster, "app:9", "--dry-run=server").stderr)


def test_the_api_server_accepts_the_argo_cd_hook(cluster):
    assert cluster.create(yaml.safe_load((GATES / "argocd-presync.yaml").read_text()))["kind"] == "Job"


@pytest.fixture
async def client(cluster):
    client = Client(KubernetesSettings(kubeconfig=cluster.kubeconfig))
    yield client
    await client.close()


async def test_exception_for_one_change_admits_only_the_update_that_sets_its_id(cluster, client, sqlite_url):
    db = Database(sqlite_url)
    await db.migrate()
    replica = Replica(db, ScriptedSource(), build_slo())
    await replica.policy.load()
    publisher = freeze_publisher.FreezePublisher(
        replica.policy, FreezeMap(client, AdmissionSettings()), lambda _: asyncio.sleep(0)
    )
    workload, change = cluster.create(build_workload("excepted")), "fix 'a', \"b\" #7"

    def is_admitted(change_id):
        patch = build_image_patch(annotations={"burnwarden/change": change_id})
        return {200: True, 403: False}[try_patch(cluster, workload, patch).status_code]

    try:
        assert not is_admitted(change)
        await replica.controls.freeze_scope("platform", "audit", "oncall")
        for change_id in (change, "007"):
            await replica.controls.grant_exception("platform", "rollback", "oncall", change=change_id)
        await publisher.publish()
        wait_until(lambda: is_admitted(change))
        assert is_admitted("007")
        assert not any(map(is_admitted, ("7", "fix", "", f"007\n{change}")))
        assert is_change_denied(cluster)
        cluster.patch_object(
            cluster.get_object_path(workload), {"metadata": {"annotations": {"burnwarden/change": "007"}}}
        )
        assert try_patch(cluster, workload, build_image_patch()).status_code == 403
        replica.now += 3601
        await publisher.publish()
        wait_until(lambda: not is_admitted(change))
    finally:
        await db.close()


async def test_stale_replica_cannot_overwrite_freeze_map(client):
    freeze_map = FreezeMap(client, AdmissionSettings(config_map="race"))

    async def get_frozen_scopes():
        return {"platform": "new"}

    async def get_stale_scopes():
        await freeze_map.publish(get_frozen_scopes)
        return {"platform": "old"}

    await freeze_map.publish(lambda: asyncio.sleep(0, {}))
    with pytest.raises(ConflictError):
        await freeze_map.publish(get_stale_scopes)
    assert not await FreezeMap(client, AdmissionSettings(namespace="absent")).publish(get_frozen_scopes)


async def test_publish_failure_is_reported_until_publish_succeeds(cluster, sqlite_url, monkeypatch):
    monkeypatch.setattr(freeze_publisher, "_ESCALATION_DELAY_SECONDS", 0)
    db = Database(sqlite_url)
    await db.migrate()
    replica = Replica(db, ScriptedSource(), build_slo())
    await replica.policy.load()
    await replica.controls.freeze_scope("platform", "line one\nline two", "oncall")
    client = Client(KubernetesSettings(kubeconfig=cluster.create_service_account("weak", "burnwarden")))
    errors = []

    async def report_error(text):
        errors.append(text)

    freeze_map = FreezeMap(client, AdmissionSettings(config_map="weak"))
    publisher = freeze_publisher.FreezePublisher(replica.policy, freeze_map, report_error)
    try:
        with pytest.raises(ConnectorError):
            await publisher.publish()
        assert "403" in errors[0]
        rules = [{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["get", "create", "update"]}]
        cluster.create_service_account("weak", "burnwarden", rules=rules)
        await publisher.publish()
        assert errors[1:] == [""]
    finally:
        await client.close()
        await db.close()
    stored = wait_until(lambda: cluster.get(CONFIG_MAP.replace("burnwarden-freezes", "weak")))
    assert stored["data"]["platform"].endswith("frozen by oncall: line one line two")
