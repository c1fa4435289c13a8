"""A private etcd and kube-apiserver. No kubelet or controller runs, so tests write their updates."""

import json
import secrets
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from tests.support import manifests
from tests.support.processes import HttpServer, create_http_client, free_port
from tests.support.programs import require_program, run_program
from tests.support.service import clean_environment
from tests.support.waiting import wait_until
from tests.support.webhooks import to_rfc3339

_MERGE_PATCH_HEADERS = {"Content-Type": "application/merge-patch+json"}
_IMMEDIATE_DELETE = {"gracePeriodSeconds": 0, "propagationPolicy": "Background"}


class Etcd(HttpServer):
    ready_path = "/health"

    def __init__(self):
        self._program = require_program("etcd")
        super().__init__("etcd")
        self._peer = f"http://127.0.0.1:{free_port()}"

    def build_command(self):
        return [
            self._program,
            f"--data-dir={self.directory / 'data'}",
            f"--listen-client-urls={self.url}",
            f"--advertise-client-urls={self.url}",
            f"--listen-peer-urls={self._peer}",
            f"--initial-advertise-peer-urls={self._peer}",
            f"--initial-cluster=default={self._peer}",
        ]


class Kubernetes(HttpServer):
    """`config` is the `kubernetes:` block. `kill`, `suspend` and `restart` act on the API server alone."""

    ready_path = "/readyz"

    def __init__(self, *, flags=()):
        self._program = require_program("kube-apiserver")
        self.etcd = Etcd()
        super().__init__("kube-apiserver")
        self.flags = list(flags)
        self.url = f"https://{self.address}"
        self.token = secrets.token_hex(16)
        self.http.close()
        headers = {"Authorization": f"Bearer {self.token}", "User-Agent": "tests"}
        self.http = create_http_client(self.url, headers=headers)
        (self.directory / "tokens.csv").write_text(f"{self.token},admin,admin,system:masters\n")
        run_program(
            "openssl",
            "ecparam",
            "-name",
            "prime256v1",
            "-genkey",
            "-noout",
            "-out",
            self.directory / "sa.key",
        )
        self.ca_file = self.directory / "certs/apiserver.crt"
        self.kubeconfig = self.write_kubeconfig("admin", self.token)
        self.config = {"kubeconfig": str(self.kubeconfig)}
        self._created = []
        self._resources = {}

    def build_command(self):
        return [
            self._program,
            f"--etcd-servers={self.etcd.url}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            f"--secure-port={self.port}",
            f"--cert-dir={self.ca_file.parent}",
            f"--token-auth-file={self.directory / 'tokens.csv'}",
            "--authorization-mode=RBAC",
            f"--service-account-key-file={self.directory / 'sa.key'}",
            f"--service-account-signing-key-file={self.directory / 'sa.key'}",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--service-cluster-ip-range=10.0.0.0/24",
            "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
            "--shutdown-watch-termination-grace-period=1s",
            *self.flags,
        ]

    def start(self, *, wait=True):
        if not self.etcd.alive:
            self.etcd.start()
        return super().start(wait=wait)

    def is_ready(self):
        return super().is_ready() and self.http.get("/api/v1/namespaces/default").is_success

    def close(self):
        super().close()
        self.etcd.close()

    def reset(self):
        """Delete the objects from `create`, and all nodes, pods, Events and ConfigMaps.

        Namespaces and custom resource definitions stay.
        """
        self.resume() if self.alive else self.start()
        for path in reversed(self._created):
            self.delete(path)
        self._created.clear()
        for item in self.list("/api/v1/pods"):
            self.delete(self.get_object_path(item | {"apiVersion": "v1", "kind": "Pod"}))
        for namespace in self.list("/api/v1/namespaces"):
            if not (name := namespace["metadata"]["name"]).startswith("kube-"):
                for resource in ("events", "configmaps"):
                    self.request("DELETE", f"/api/v1/namespaces/{name}/{resource}")
        self.request("DELETE", "/api/v1/nodes", timeout=600)

    # Any object

    def get_collection_path(self, manifest):
        version = manifest["apiVersion"]
        root = f"/apis/{version}" if "/" in version else f"/api/{version}"
        if (key := (version, manifest["kind"])) not in self._resources:
            resources = self.request("GET", root)["resources"]
            self._resources |= {
                (version, resource["kind"]): resource for resource in resources if "/" not in resource["name"]
            }
        resource = self._resources[key]
        if resource["namespaced"]:
            root += f"/namespaces/{manifest['metadata'].get('namespace', 'default')}"
        return f"{root}/{resource['name']}"

    def get_object_path(self, manifest):
        return f"{self.get_collection_path(manifest)}/{manifest['metadata']['name']}"

    def create(self, manifest, status=None):
        """Return the stored object, after writing `status` to its status subresource."""
        stored = self.request("POST", self.get_collection_path(manifest), json=manifest)
        if manifest["kind"] not in ("Node", "Pod"):
            self._created.append(self.get_object_path(stored))
        return (
            self.patch_object(f"{self.get_object_path(stored)}/status", {"status": status})
            if status
            else stored
        )

    def get(self, path):
        """Return the object, or None if it does not exist."""
        response = self.http.get(path)
        return None if response.status_code == 404 else response.raise_for_status().json()

    def list(self, path, **params):
        return self.request("GET", path, params=params)["items"]

    def patch_object(self, path, patch, manager="tests"):
        params = {"fieldManager": manager}
        return self.request(
            "PATCH", path, content=json.dumps(patch), headers=_MERGE_PATCH_HEADERS, params=params
        )

    def delete(self, path):
        """Delete the object immediately, ignoring its grace period and finalizers."""
        response = self.http.request("DELETE", path, json=_IMMEDIATE_DELETE)
        if response.is_success and response.json()["metadata"].get("finalizers"):
            self.patch_object(path, {"metadata": {"finalizers": None}})

    def run_kubectl(self, *args, kubeconfig=None, **options):
        """Return the completed process. `input=` is its standard input, and `check=False` allows failure."""
        flags = [f"--kubeconfig={kubeconfig or self.kubeconfig}", f"--cache-dir={self.directory / 'cache'}"]
        return run_program("kubectl", *flags, *args, env=clean_environment(), **options)

    def add_namespace(self, name):
        if not self.get(f"/api/v1/namespaces/{name}"):
            self.request("POST", "/api/v1/namespaces", json={"metadata": {"name": name}})

    def define_resource(self, api_version, kind):
        """Install a CRD, for example `define_resource("jobset.x-k8s.io/v1alpha2", "JobSet")`."""
        definition = manifests.build_crd(api_version, kind)
        if not self.get(self.get_object_path(definition)):
            self.request("POST", self.get_collection_path(definition), json=definition)
        sample = {"apiVersion": api_version, "kind": kind, "metadata": {}}
        errors = (AssertionError, KeyError, httpx.HTTPStatusError)  # 429 while its watch cache starts
        wait_until(lambda: self.get(self.get_collection_path(sample)), ignore=errors)

    # Nodes

    def add_node(self, name, **options):
        """See `manifests.build_node` for `options`."""
        return self.create(manifests.build_node(name, **options))

    def add_nodes(self, count, prefix="gpu", *, per_rack=0, labels=(), **options):
        """Create `gpu-0000`, `gpu-0001`… and return their names. `per_rack` assigns `rack-0`, `rack-1`…"""

        def add_one_node(index):
            rack = {"topology.kubernetes.io/rack": f"rack-{index // per_rack}"} if per_rack else {}
            body = manifests.build_node(f"{prefix}-{index:04}", labels=rack | dict(labels), **options)
            self.http.post("/api/v1/nodes", json=body).raise_for_status()
            return body["metadata"]["name"]

        with ThreadPoolExecutor(8) as pool:
            return list(pool.map(add_one_node, range(count)))

    def get_node(self, name):
        return self.get(f"/api/v1/nodes/{name}")

    def patch_node(self, name, patch, manager="tests"):
        return self.patch_object(
            f"/api/v1/nodes/{name}{'/status' if 'status' in patch else ''}", patch, manager
        )

    def delete_node(self, name):
        self.delete(f"/api/v1/nodes/{name}")

    def set_ready(self, name, ready):
        self.patch_node(name, {"status": {"conditions": manifests.build_conditions(ready)}}, "kubelet")

    def cordon(self, name, by="kubectl"):
        """Send the patch that `kubectl cordon` sends, without starting a process."""
        self.patch_node(name, {"spec": {"unschedulable": True}}, by)

    def uncordon(self, name, by="kubectl"):
        self.patch_node(name, {"spec": {"unschedulable": None}}, by)

    def list_cordoned(self):
        """Return the set of cordoned node names."""
        nodes = self.list("/api/v1/nodes", fieldSelector="spec.unschedulable=true")
        return {node["metadata"]["name"] for node in nodes}

    def list_events(self, node):
        return self.list("/api/v1/events", fieldSelector=f"involvedObject.name={node}")

    # Pods

    def add_pod(self, name, node, *, phase="Running", address=None, **options):
        """See `manifests.build_pod` for `options`."""
        status = {
            "phase": phase,
            "startTime": to_rfc3339(int(time.time())),
            "conditions": [{"type": "Ready", "status": str(phase == "Running")}],
        }
        if address:
            status |= {"podIP": address, "podIPs": [{"ip": address}]}
        return self.create(manifests.build_pod(name, node, **options), status)

    def add_job(self, name, nodes, *, gpus=8, namespace="default", pod_labels=(), **options):
        """A Job with a running pod on each node, named `NAME-0`, `NAME-1`…"""
        job = self.create(
            manifests.build_job(name, namespace=namespace, gpus=gpus, pods=len(nodes), **options)
        )
        labels = job["spec"]["template"]["metadata"]["labels"] | dict(pod_labels)
        for index, node in enumerate(nodes):
            self.add_pod(f"{name}-{index}", node, namespace=namespace, owner=job, gpus=gpus, labels=labels)
        return job

    def add_disruption_budget(self, name, labels, *, namespace="default"):
        """A PodDisruptionBudget that allows no eviction of the pods with these labels."""
        budget = {
            "apiVersion": "policy/v1",
            "kind": "PodDisruptionBudget",
            "metadata": {"name": name, "namespace": namespace},
            "spec": {"maxUnavailable": 0, "selector": {"matchLabels": labels}},
        }
        counts = {"currentHealthy": 1, "desiredHealthy": 1, "expectedPods": 1, "disruptionsAllowed": 0}
        return self.create(budget, {"observedGeneration": 1} | counts)

    def list_pods(self, node=None):
        return self.list("/api/v1/pods", fieldSelector=f"spec.nodeName={node}" if node else "")

    def list_terminating(self, node=None):
        """Return the names of the pods that have a deletion timestamp."""
        return {
            pod["metadata"]["name"] for pod in self.list_pods(node) if "deletionTimestamp" in pod["metadata"]
        }

    def finish_deletions(self, node=None):
        for pod in self.list_pods(node):
            if "deletionTimestamp" in pod["metadata"]:
                self.delete(self.get_object_path(pod | {"apiVersion": "v1", "kind": "Pod"}))

    # Credentials

    def write_kubeconfig(self, name, token, server=None):
        cluster = {"server": server or self.url, "certificate-authority": str(self.ca_file)}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "test",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": name, "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": name}}],
        }
        file = self.directory / f"{name}.kubeconfig"
        file.write_text(json.dumps(config))
        return file

    def create_service_account(self, name, namespace="default", *, rules=()):
        """Create the ServiceAccount if needed, grant it `rules`, and return the path of its kubeconfig."""
        self.add_namespace(namespace)
        account = {"apiVersion": "v1", "kind": "ServiceAccount"}
        account["metadata"] = {"name": name, "namespace": namespace}
        if not self.get(self.get_object_path(account)):
            self.create(account)
        if rules:
            self._grant_rules(name, namespace, list(rules))
        issued = self.request(
            "POST", f"{self.get_object_path(account)}/token", json={"spec": {"expirationSeconds": 86400}}
        )
        return self.write_kubeconfig(f"{namespace}-{name}", issued["status"]["token"])

    def _grant_rules(self, name, namespace, rules):
        common = {"apiVersion": "rbac.authorization.k8s.io/v1", "metadata": {"name": f"{namespace}-{name}"}}
        self.create(common | {"kind": "ClusterRole", "rules": rules})
        binding = {
            "kind": "ClusterRoleBinding",
            "roleRef": {"kind": "ClusterRole", "name": f"{namespace}-{name}"},
            "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": namespace}],
        }
        self.create(common | binding)
        resource, _, subresource = rules[0]["resources"][0].partition("/")
        attributes = {"group": rules[0]["apiGroups"][0], "resource": resource, "subresource": subresource}
        attributes |= {"verb": rules[0]["verbs"][0], "name": rules[0].get("resourceNames", [""])[0]}
        review = {
            "spec": {"user": f"system:serviceaccount:{namespace}:{name}", "resourceAttributes": attributes}
        }
        path = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
        wait_until(
            lambda: self.request("POST", path, json=review)["status"]["allowed"],
            description="the role to apply",
        )


@pytest.fixture(scope="session")
def kubernetes_server():
    """Shared by a worker's tests. A test that uses it directly must call `reset` afterwards."""
    with Kubernetes() as server:
        yield server


@pytest.fixture
def kubernetes(kubernetes_server):
    """An empty cluster. It is reset after the test, and restarted if the test stopped it."""
    yield kubernetes_server
    kubernetes_server.reset()
