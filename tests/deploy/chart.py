"""Runs Helm on the chart, and emulates the kubelet that would run its pod."""

import base64
import json

import yaml

from tests.support.forkserver import build_launcher
from tests.support.processes import create_temporary_directory
from tests.support.programs import ROOT, run_program
from tests.support.service import Service, clean_environment

CHART = ROOT / "deploy/helm/burnwarden"
NAMESPACE = "gpu-sre"  # not the one that the admission policy's file names


def run_helm(*args, values=(), kubeconfig=None, **options):
    home = create_temporary_directory("helm")
    (home / "values.json").write_text(json.dumps(dict(values)))
    env = clean_environment(HOME=home, KUBECONFIG=kubeconfig or home / "none")
    return run_program("helm", *args, CHART, "-n", NAMESPACE, "-f", home / "values.json", env=env, **options)


def render_chart(**values):
    return [
        item for item in yaml.safe_load_all(run_helm("template", "burnwarden", values=values).stdout) if item
    ]


def get_render_error(**values):
    result = run_helm("template", "burnwarden", values=values, check=False)
    assert result.returncode
    return result.stderr


def filter_by_kind(objects, kind):
    return [manifest for manifest in objects if manifest["kind"] == kind]


def install_chart(cluster, **values):
    """Installs or upgrades the release."""
    command = ["upgrade", "--install", "--reset-values", "burnwarden"]
    return run_helm(*command, values=values, kubeconfig=cluster.kubeconfig)


def get_pod_template(cluster):
    return cluster.get(f"/apis/apps/v1/namespaces/{NAMESPACE}/deployments/burnwarden")["spec"]["template"]


def build_service_from_pod(cluster):
    """The service as the installed Deployment describes it, not yet started.

    Its volumes are directories here, and it listens on loopback.
    """
    spec = get_pod_template(cluster)["spec"]
    [container] = spec["containers"]
    root = create_temporary_directory("pod")
    volumes = {volume["name"]: volume for volume in spec["volumes"]}
    for mount in container["volumeMounts"]:
        _mount_files(root / mount["mountPath"][1:], _read_volume_files(cluster, volumes[mount["name"]]))

    env = {item["name"]: item["value"] for item in container["env"]}
    text = (root / env["BURNWARDEN_CONFIG"][1:]).read_text()
    config = yaml.safe_load(text.replace(": /", f": {root}/"))
    del config["listen"]

    kubeconfig = json.loads(cluster.create_service_account(spec["serviceAccountName"], NAMESPACE).read_text())
    (root / "token").write_text(kubeconfig["users"][0]["user"]["token"])
    credentials = {"POD_TOKEN_FILE": root / "token", "POD_CA_FILE": cluster.ca_file}
    address = {"KUBERNETES_SERVICE_HOST": "127.0.0.1", "KUBERNETES_SERVICE_PORT": cluster.port}
    service = Service(config, env=address | credentials, program=build_launcher("tests.deploy.pod_launcher"))
    service.ready_path = container["readinessProbe"]["httpGet"]["path"]
    return service


def read_secret(cluster, name):
    data = cluster.get(f"/api/v1/namespaces/{NAMESPACE}/secrets/{name}")["data"]
    return {key: base64.b64decode(value).decode() for key, value in data.items()}


def _read_volume_files(cluster, volume):
    if "projected" in volume:
        sources = volume["projected"]["sources"]
        return {
            name: text for source in sources for name, text in _read_volume_files(cluster, source).items()
        }
    if source := volume.get("configMap"):
        return cluster.get(f"/api/v1/namespaces/{NAMESPACE}/configmaps/{source['name']}")["data"]
    if source := volume.get("secret"):
        data = read_secret(cluster, source.get("secretName") or source["name"])
        return {item["path"]: data[item["key"]] for item in source["items"]} if "items" in source else data
    return {}


def _mount_files(directory, files):
    """Use the kubelet's layout: each file is a symlink through `..data` into a timestamped directory."""
    dated = directory / "..2027_01_01_00_00_00.1"
    dated.mkdir(parents=True)
    (directory / "..data").symlink_to(dated.name)
    for name, text in files.items():
        (dated / name).write_text(text)
        (directory / name).symlink_to(f"..data/{name}")
