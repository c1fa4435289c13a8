"""Translates a libpq connection URL, as managed services issue it, into asyncpg's arguments.

asyncpg sends each parameter that it does not know to the server as a setting. A security parameter is
therefore mapped to a guarantee that asyncpg enforces, or rejected. It is never dropped.
"""

from dataclasses import dataclass

from sqlalchemy import make_url

from burnwarden.domain.errors import InvalidError

# Client-side tuning of libpq and other drivers, and providers' tracking parameters.
_IGNORED_PARAMETERS = (
    *("connect_timeout", "tcp_user_timeout", "load_balance_hosts", "sslcompression"),
    *("keepalives", "keepalives_idle", "keepalives_interval", "keepalives_count"),
    *("fallback_application_name", "connection_limit", "pool_timeout", "supa"),
    *("statement_cache_size", "prepared_statement_cache_size"),
)
# Parameters that asyncpg lacks, with the values that require nothing from it.
_SATISFIED_VALUES = {
    "gssencmode": ("disable", "prefer"),
    "gssdelegation": ("0",),
    "sslsni": ("1",),
    "sslcertmode": ("allow",),
    "schema": ("public",),
    "require_auth": (),
    "requirepeer": (),
    "sslcrldir": (),
    "hostaddr": (),
}
_TLS_MODES = ("require", "verify-ca", "verify-full")
_CUSTOM_TLS_PARAMETERS = ("sslcert", "sslcrl", "ssl_min_protocol_version", "ssl_max_protocol_version")


@dataclass(frozen=True)
class PostgresTarget:
    dsn: str
    uses_system_trust: bool  # verify the certificate and host name against the system's CAs
    replaces_channel_binding: bool
    declares_pooler: bool

    def __repr__(self) -> str:
        return "PostgresTarget(...)"  # `dsn` contains the password


def parse_postgres_url(text: str) -> PostgresTarget:
    """Raise InvalidError for a parameter that cannot be honoured."""
    url = make_url(text).difference_update_query(_IGNORED_PARAMETERS)
    parameters = {name: values[-1] for name, values in url.normalized_query.items()}
    for name, satisfied_values in _SATISFIED_VALUES.items():
        if (value := parameters.pop(name, None)) not in (None, *satisfied_values):
            raise InvalidError(f"database_url: the driver cannot honour {name}={value}; remove the parameter")
    _resolve_ssl_alias(parameters)

    channel_binding = parameters.pop("channel_binding", "prefer")
    if channel_binding not in ("disable", "prefer", "require"):
        raise InvalidError(
            f"database_url: channel_binding={channel_binding} is not disable, prefer or require"
        )
    replaces_channel_binding = channel_binding == "require"
    uses_system_trust = False
    # asyncpg has no channel binding. Full certificate verification also authenticates the server.
    if replaces_channel_binding or parameters.get("sslrootcert") == "system":
        cause = "channel_binding=require" if replaces_channel_binding else "sslrootcert=system"
        uses_system_trust = _require_full_verification(parameters, cause)
    declares_pooler = parameters.pop("pgbouncer", "") == "true"
    dsn = url.set(drivername="postgresql", query=parameters).render_as_string(hide_password=False)
    return PostgresTarget(dsn, uses_system_trust, replaces_channel_binding, declares_pooler)


def _resolve_ssl_alias(parameters: dict[str, str]) -> None:
    """JDBC writes `ssl=true`, and SQLAlchemy writes `ssl=MODE`."""
    if (value := parameters.pop("ssl", None)) is None:
        return
    mode = {"true": "require", "false": "disable"}.get(value, value)
    effective_mode = parameters.setdefault("sslmode", mode)
    if effective_mode != mode and not (value == "true" and effective_mode in _TLS_MODES):
        raise InvalidError(f"database_url: ssl={value} contradicts sslmode={effective_mode}")


def _require_full_verification(parameters: dict[str, str], cause: str) -> bool:
    """Set `sslmode=verify-full`, and return whether the system's CAs are to be trusted."""
    if parameters.get("sslmode") == "disable":
        raise InvalidError(f"database_url: {cause} contradicts sslmode=disable")
    parameters["sslmode"] = "verify-full"
    if parameters.get("sslrootcert", "system") != "system":
        return False
    parameters.pop("sslrootcert", None)
    for name in _CUSTOM_TLS_PARAMETERS:
        if name in parameters:
            raise InvalidError(f"database_url: {cause} with {name} needs sslrootcert=CA_FILE")
    return True
