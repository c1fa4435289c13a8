"""Connection settings for Prometheus and Alertmanager, and the transport settings of all HTTP clients."""

from pathlib import Path
from urllib.parse import urlsplit

from burnwarden.config.secret import Secret
from burnwarden.domain.runbooks.model import StrictStruct
from burnwarden.domain.units import MINUTE, Duration


def check_url(key: str, url: str | Secret) -> None:
    """Raises ValueError. The message omits `url`, which may be or contain a secret."""
    text = url.get_value() if isinstance(url, Secret) else url
    try:
        parts = urlsplit(text)
        is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid or " " in text or not text.isprintable():
        raise ValueError(f"{key} is not a URL; write it like https://host:port/path")
    if parts.password and isinstance(url, str):
        raise ValueError(
            f"{key} is shown in messages, so it must contain no password; use the `password` key"
        )


def check_token(key: str, token: Secret) -> None:
    text = token.get_value()
    if not (text and text.isascii() and text.isprintable() and text == text.strip()):
        raise ValueError(f"{key} must be one line of ASCII, not empty and with no space at either end")


class Transport(StrictStruct, frozen=True, kw_only=True):
    ca_file: Path | None = None
    """The certificate authorities to trust instead of the system's."""
    cert_file: Path | None = None
    """A client certificate."""
    key_file: Path | None = None
    """The client certificate's private key."""
    timeout: Duration = Duration(20)
    """The timeout of each request."""

    def __post_init__(self) -> None:
        if self.timeout <= 0:
            raise ValueError("timeout must be more than 0s")
        if self.key_file and not self.cert_file:
            raise ValueError("key_file needs cert_file")


class Access(Transport, frozen=True, kw_only=True):
    bearer_token: Secret | None = None
    """Sent in the `Authorization` header."""
    username: str = ""
    """The user for basic authentication, instead of `bearer_token`."""
    password: Secret | None = None
    """The password of `username`."""
    tenant: str = ""
    """Sent as `X-Scope-OrgID`."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.bearer_token:
            check_token("bearer_token", self.bearer_token)
            if self.username:
                raise ValueError("give either bearer_token or username and password, not both")
        if self.password and not self.username:
            raise ValueError("password needs username")


class PrometheusSettings(Access, frozen=True, kw_only=True):
    url: str
    """The address of Prometheus, or of another server with its query API."""

    def __post_init__(self) -> None:
        super().__post_init__()
        check_url("url", self.url)


class AlertmanagerSettings(Access, frozen=True, kw_only=True):
    urls: tuple[str, ...]
    """The address of every peer, not of a load balancer."""
    receivers: tuple[str, ...] = ()
    """The receivers that post to Burnwarden, in addition to those that webhooks have named."""
    reconcile_every: Duration = Duration(MINUTE)
    """How often Alertmanager's alerts are compared with the database."""
    min_uptime: Duration = Duration(5 * MINUTE)
    """How long every peer must have been up before an absent alert counts as ended."""
    heartbeat_timeout: Duration = Duration(10 * MINUTE)
    """How long a heartbeat may be absent before Burnwarden pages."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.urls:
            raise ValueError("urls must name at least one Alertmanager")
        for url in self.urls:
            check_url("an entry of urls", url)
