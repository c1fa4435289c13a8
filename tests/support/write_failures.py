"""Makes chosen writes fail in a real API server or database, while everything else continues."""

import sqlite3
from contextlib import closing, contextmanager

from tests.support.waiting import wait_until

_LABEL = "test/reject-writes"


def install_failing_webhook(kubernetes, http_url, probe_node):
    """Returns the webhook's API path once it is active.

    `http_url` is one of the test's plain HTTP servers. The API server calls it over TLS, which fails.
    """
    webhook = {
        "name": "reject.burnwarden.test",
        "clientConfig": {"url": http_url.replace("http:", "https:")},
        "rules": [
            {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["nodes"]}
        ],
        "objectSelector": {"matchLabels": {_LABEL: "true"}},
        "matchConditions": [{"name": "ours", "expression": "request.options.fieldManager == 'burnwarden'"}],
        "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
        "timeoutSeconds": 1,
    }
    manifest = {
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": "reject-writes"},
        "webhooks": [webhook],
    }
    kubernetes.create(manifest)
    reject_writes(kubernetes, probe_node, True)
    path = f"/api/v1/nodes/{probe_node}?fieldManager=burnwarden"
    headers = {"Content-Type": "application/merge-patch+json"}
    wait_until(lambda: kubernetes.http.patch(path, content="{}", headers=headers).status_code == 500)
    return kubernetes.get_object_path(manifest)


def reject_writes(kubernetes, node, is_rejected):
    kubernetes.patch_node(node, {"metadata": {"labels": {_LABEL: str(is_rejected).lower()}}})


@contextmanager
def reject_audit_entries(service):
    """Make each transaction that inserts an audit entry fail, in the SQLite database of `service`."""
    with closing(sqlite3.connect(service.config["state_dir"] / "burnwarden.db", timeout=30)) as database:
        database.execute(
            "CREATE TRIGGER reject_audit BEFORE INSERT ON audit_entries BEGIN SELECT RAISE(ABORT, 'no'); END"
        )
        try:
            yield
        finally:
            database.execute("DROP TRIGGER reject_audit")
