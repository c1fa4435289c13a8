"""The admission policy in a test cluster, with a namespace `platform` that has opted in."""

import yaml

from tests.support.programs import ROOT
from tests.support.waiting import wait_until

GATES = ROOT / "deploy/gates"
CONFIG_MAP = "/api/v1/namespaces/burnwarden/configmaps/burnwarden-freezes"


def build_workload(name, kind="Deployment", *, namespace="platform", image="app:1", **metadata):
    template = {
        "metadata": {"labels": {"app": name}},
        "spec": {"containers": [{"name": "app", "image": image}]},
    }
    return {
        "apiVersion": "apps/v1",
        "kind": kind,
        "metadata": {"name": name, "namespace": namespace, **metadata},
        "spec": {"selector": {"matchLabels": {"app": name}}, "template": template},
    }


def set_image(cluster, image, *flags):
    command = ("-n", "platform", "set", "image", "deployment/launcher", f"app={image}", *flags)
    return cluster.run_kubectl(*command, check=False)


def is_change_denied(cluster):
    return "has frozen scope" in set_image(cluster, "app:probe", "--dry-run=server").stderr


def install_policy(cluster, frozen=None):
    cluster.restart()  # another test may have deleted the last binding: see the end of the policy's file
    for namespace in ("burnwarden", "platform"):
        cluster.add_namespace(namespace)
    cluster.patch_object(
        "/api/v1/namespaces/platform", {"metadata": {"labels": {"burnwarden/scope": "platform"}}}
    )
    cluster.create(build_workload("launcher"))
    for manifest in yaml.safe_load_all((GATES / "admission-policy.yaml").read_text()):
        cluster.create(manifest)
    if frozen:
        metadata = {"name": "burnwarden-freezes", "namespace": "burnwarden"}
        cluster.create({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": frozen})
        wait_until(lambda: is_change_denied(cluster), description="the admission policy to take effect")
