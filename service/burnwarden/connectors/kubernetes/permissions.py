"""Checks the permissions of the configured credentials with a read-only access review."""

from msgspec import Struct, to_builtins

from burnwarden.connectors.kubernetes.client import Client

_REVIEWS_PATH = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"


class Permission(Struct, frozen=True, omit_defaults=True):
    verb: str
    resource: str
    subresource: str = ""
    group: str = ""
    namespace: str = ""  # empty for all namespaces
    name: str = ""

    def __str__(self) -> str:
        resource_path = "/".join(
            filter(None, (".".join(filter(None, (self.resource, self.group))), self.subresource))
        )
        return " ".join(
            filter(None, (self.verb, resource_path, self.name, self.namespace and f"in {self.namespace}"))
        )


class _ReviewStatus(Struct):
    allowed: bool = False


class _Review(Struct):
    status: _ReviewStatus


async def is_allowed(client: Client, permission: Permission) -> bool:
    review = await client.request(
        "POST", _REVIEWS_PATH, _Review, {"spec": {"resourceAttributes": to_builtins(permission)}}
    )
    return review.status.allowed
