"""Tests with a dry-run patch whether the API server admits a change to a pod template."""

from typing import Literal

from burnwarden.connectors.kubernetes.client import Client, RequestRejectedError
from burnwarden.connectors.kubernetes.objects import ApiStruct

_CHANGE = {"spec": {"template": {"metadata": {"annotations": {"burnwarden/drill": "probe"}}}}}
_FROZEN = "has frozen"  # in both of the admission policy's messages


async def probe_admission(client: Client, deployment: str) -> Literal["allowed", "frozen", "absent"]:
    """`deployment` is NAMESPACE/NAME. Return `absent` if it does not exist or patching it is forbidden."""
    namespace, _, name = deployment.partition("/")
    try:
        path = f"/apis/apps/v1/namespaces/{namespace}/deployments/{name}"
        await client.request("PATCH", path, ApiStruct, _CHANGE, dryRun="All")
    except RequestRejectedError as error:
        if _FROZEN in error.status.message:
            return "frozen"
        if error.status.code == 404 or "cannot patch resource" in error.status.message:
            return "absent"
        raise
    return "allowed"
