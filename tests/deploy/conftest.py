import pytest

from tests.deploy.chart import NAMESPACE
from tests.support.kubernetes import Kubernetes
from tests.support.programs import require_program

_AUDIT_POLICY = f"""
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
  - level: Metadata
    userGroups: ["system:serviceaccounts:{NAMESPACE}"]
"""


@pytest.fixture(scope="module")
def cluster(start_shared):
    """One cluster per module, because Helm leaves objects behind. It audits the chart's ServiceAccount."""
    require_program("helm")
    cluster = Kubernetes()
    (cluster.directory / "audit.yaml").write_text(_AUDIT_POLICY)
    cluster.flags += ["--audit-policy-file=audit.yaml", "--audit-log-path=audit.log"]
    start_shared(cluster)
    cluster.add_namespace(NAMESPACE)
    strict = {f"pod-security.kubernetes.io/{mode}": "restricted" for mode in ("enforce", "warn")}
    cluster.patch_object(f"/api/v1/namespaces/{NAMESPACE}", {"metadata": {"labels": strict}})
    for kind in ("ServiceMonitor", "PrometheusRule", "Alertmanager"):
        cluster.define_resource("monitoring.coreos.com/v1", kind)
    cluster.define_resource("monitoring.coreos.com/v1alpha1", "AlertmanagerConfig")
    return cluster
