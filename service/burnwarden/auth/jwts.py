"""Verifies a provider's JWT, and reads the identity from its claims. No I/O."""

import json
import math
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from joserfc import jwk, jws
from joserfc.errors import JoseError

from burnwarden.auth.callers import AuthMethod, Caller
from burnwarden.config.oidc import OidcSettings
from burnwarden.domain.errors import ForbiddenError

CLOCK_TOLERANCE_SECONDS = 30  # for `nbf` only: an expired token is never accepted
_MAX_NAME_LENGTH = 200
# joserfc raises built-in errors too, for a header or a key whose JSON has unexpected types.
_JOSE_ERRORS = (JoseError, ValueError, TypeError, KeyError, AttributeError, RecursionError)

type Claims = dict[str, Any]


class AuthenticationError(ForbiddenError):
    """A credential was rejected. The message is shown to the caller."""


class UnknownKeyError(AuthenticationError):
    """No known key verifies the signature. The provider may have rotated its keys."""


class Identity(NamedTuple):
    name: str
    groups: tuple[str, ...]  # only those that `oidc.roles` lists

    def to_caller(self, settings: OidcSettings, method: AuthMethod) -> Caller:
        if (role := settings.roles.find_role(self.groups)) is None:
            raise ForbiddenError(
                f"{self.name!r} has no role: the claim {settings.groups_claim!r} "
                "has no group that oidc.roles lists"
            )
        return Caller(self.name, role, method)


def import_keys(key_documents: Iterable[dict[str, Any]]) -> list[jwk.Key]:
    """Return the public signing keys. A key of an unsupported type does not invalidate the others."""
    keys = []
    for document in key_documents:
        if document.get("kty") in ("RSA", "EC", "OKP") and document.get("use", "sig") == "sig":
            with suppress(*_JOSE_ERRORS):
                keys.append(jwk.import_key(document))
    return keys


def verify_jwt(
    token: str, keys: Sequence[jwk.Key], settings: OidcSettings, audience: str, now: float
) -> Claims:
    claims = _verify_signature(token, keys, settings.algorithms)
    if claims.get("iss") != settings.issuer:
        raise AuthenticationError(f"the token's issuer is not {settings.issuer}")
    if audience not in _to_strings(claims.get("aud")):
        raise AuthenticationError(f"the token's audience is not {audience!r}")
    expires_at, not_before = claims.get("exp"), claims.get("nbf", 0)
    if not (_is_timestamp(expires_at) and _is_timestamp(not_before) and _is_text(claims.get("sub"))):
        raise AuthenticationError("the token's exp, nbf or sub claim is missing or malformed")
    if claims["exp"] <= now:
        raise AuthenticationError("the token has expired")
    if not_before > now + CLOCK_TOLERANCE_SECONDS:
        raise AuthenticationError("the token is not valid yet")
    return claims


def read_identity(claims: Claims, settings: OidcSettings) -> Identity:
    if claims.get("email_verified") in (False, "false"):  # the user may have typed anyone's address
        claims = {key: value for key, value in claims.items() if key != "email"}
    names = (find_claim(claims, path) for path in (settings.name_claim, "preferred_username", "sub"))
    name = next(filter(_is_text, names))
    groups = set(_to_strings(find_claim(claims, settings.groups_claim)))
    return Identity(name[:_MAX_NAME_LENGTH], settings.roles.select_mapped(groups))


def find_claim(claims: Mapping[str, Any], path: str) -> Any:
    """`path` is a claim's name, which may contain dots, or else a path such as `realm_access.roles`."""
    if path in claims:
        return claims[path]
    name, _, nested_path = path.partition(".")
    return find_claim(claims[name], nested_path) if isinstance(claims.get(name), dict) else None


def _verify_signature(token: str, keys: Sequence[jwk.Key], algorithms: Sequence[str]) -> Claims:
    registry = jws.JWSRegistry(algorithms=list(algorithms), strict_check_header=False)
    try:
        signed = jws.extract_compact(token.encode(), registry=registry)
        algorithm, key_id = signed.protected["alg"], signed.protected.get("kid")
        claims = json.loads(signed.payload)
    except _JOSE_ERRORS:
        claims = None
    if not isinstance(claims, dict):
        raise AuthenticationError("the token is neither one of this service's nor a signed JWT")
    if algorithm not in algorithms:
        raise AuthenticationError(f"the token's algorithm is not one of {', '.join(algorithms)}")
    for key in keys:
        with suppress(*_JOSE_ERRORS):
            if key_id in (None, key.kid) and jws.validate_compact(signed, key, registry=registry):
                return claims
    raise UnknownKeyError("the token's signature matches no key of the identity provider")


def _to_strings(claim: object) -> list[str]:
    return [value for value in (claim if isinstance(claim, list) else [claim]) if isinstance(value, str)]


def _is_timestamp(claim: object) -> bool:
    return isinstance(claim, int | float) and -math.inf < claim < math.inf


def _is_text(claim: object) -> bool:
    return isinstance(claim, str) and bool(claim.strip()) and claim.isprintable()
