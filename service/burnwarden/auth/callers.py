"""The authenticated caller of a request, and the order of the roles."""

from enum import StrEnum
from typing import NamedTuple

from burnwarden.config.access import Role

_INCLUDED_ROLES: dict[str, tuple[Role, ...]] = {"operator": ("read",)}


class AuthMethod(StrEnum):
    TOKEN = "token"
    JWT = "jwt"
    TASK_CREDENTIAL = "task-credential"
    SIGNATURE = "signature"
    TOKEN_SESSION = "token-session"
    OIDC_SESSION = "oidc-session"


class Caller(NamedTuple):
    name: str
    role: Role
    method: AuthMethod

    def has_role(self, role: str) -> bool:
        return includes_role(self.role, role)


def includes_role(granted_role: Role, required_role: str) -> bool:
    """`admin` includes every role, and `operator` includes `read`."""
    return granted_role in ("admin", required_role) or required_role in _INCLUDED_ROLES.get(granted_role, ())
