"""Settings for sign-in with an OpenID Connect provider."""

from collections.abc import Collection
from typing import Literal
from urllib.parse import urlsplit

from burnwarden.config.access import Role
from burnwarden.config.monitoring import Transport, check_url
from burnwarden.config.secret import Secret
from burnwarden.domain.runbooks.model import StrictStruct
from burnwarden.domain.units import HOUR, MINUTE, Duration

# Asymmetric only: with HMAC, anyone who has the verification key can also sign.
Algorithm = Literal[
    "RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "Ed25519"
]


def check_provider_url(key: str, url: str) -> None:
    """Raise ValueError unless `url` is https, or http on loopback."""
    check_url(key, url)
    parts = urlsplit(url)
    if parts.scheme != "https" and parts.hostname not in ("127.0.0.1", "::1", "localhost"):
        raise ValueError(f"{key} must be an https URL; plain http is accepted only on loopback")


class RoleGroups(StrictStruct, frozen=True, kw_only=True):
    admin: tuple[str, ...] = ()
    """The groups whose members have the role `admin`."""
    operator: tuple[str, ...] = ()
    """The groups whose members have the role `operator`."""
    read: tuple[str, ...] = ()
    """The groups whose members have the role `read`."""

    def find_role(self, groups: Collection[str]) -> Role | None:
        """Return the most privileged role that one of `groups` has."""
        groups_by_role: dict[Role, tuple[str, ...]] = {
            "admin": self.admin,
            "operator": self.operator,
            "read": self.read,
        }
        return next(
            (role for role, mapped in groups_by_role.items() if any(group in groups for group in mapped)),
            None,
        )

    def select_mapped(self, groups: Collection[str]) -> tuple[str, ...]:
        return tuple(group for group in (*self.admin, *self.operator, *self.read) if group in groups)


class OidcSettings(Transport, frozen=True, kw_only=True):
    issuer: str
    """Exactly the `issuer` of the provider's discovery document. Plain http is accepted only on loopback."""
    client_id: str
    """The client that you registered."""
    client_secret: Secret | None = None
    """Omit it for a public client."""
    audience: str = ""
    """The audience that bearer tokens must have. By default, it is `client_id`."""
    scopes: tuple[str, ...] = ()
    """By default, they are `openid`, and those of `profile`, `email`, `groups` and, for the CLI,
    `offline_access` that the provider advertises."""
    groups_claim: str = "groups"
    """A claim's name, or a path such as `realm_access.roles`. Its value is a list or one string."""
    name_claim: str = "email"
    """The name in timelines. If it is missing or is an unverified address, `preferred_username` and then
    `sub` are used."""
    roles: RoleGroups
    """The groups of each role. At least one group is required."""
    algorithms: tuple[Algorithm, ...] = ("RS256", "ES256")
    """The accepted signature algorithms."""
    session_lifetime: Duration = Duration(8 * HOUR)
    """How long a console session lasts. Groups are read at sign-in, so a removed group applies for at most
    this long."""
    refresh_every: Duration = Duration(5 * MINUTE)
    """How often the provider's metadata and keys are fetched."""

    def __post_init__(self) -> None:
        super().__post_init__()
        check_provider_url("issuer", self.issuer)
        if "/.well-known/" in self.issuer:
            raise ValueError("issuer must not include /.well-known/openid-configuration")
        if not (self.client_id and self.groups_claim and self.algorithms):
            raise ValueError("client_id, groups_claim and algorithms must not be empty")
        if not (self.roles.admin or self.roles.operator or self.roles.read):
            raise ValueError("roles must list at least one group, or nobody can sign in")
        if self.session_lifetime <= 0 or self.refresh_every <= 0:
            raise ValueError("session_lifetime and refresh_every must be more than 0s")
