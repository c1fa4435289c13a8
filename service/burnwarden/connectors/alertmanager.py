"""A client for one Alertmanager peer's API v2. Peers do not share alerts, so each is queried separately."""

from collections.abc import Callable, Iterable
from datetime import datetime

from msgspec import Struct, field

from burnwarden.config.monitoring import Access
from burnwarden.connectors.http import Endpoint


class ListedAlert(Struct, frozen=True):
    fingerprint: str
    labels: dict[str, str]
    annotations: dict[str, str]
    starts_at: float
    generator_url: str
    receivers: list[str]
    suppressed: bool  # silenced, inhibited or muted
    silenced_by: list[str] = []  # ids of silences
    inhibited_by: list[str] = []  # fingerprints of alerts


class Status(Struct, frozen=True):
    started_at: float  # by the peer's clock
    ready: bool  # it has settled with its peers, or has none
    peers: int  # including this peer; 0 when it is not clustered
    version: str
    config: str  # YAML, with secrets hidden


class SilenceMatcher(Struct, frozen=True, rename="camel"):
    name: str
    value: str
    is_regex: bool
    is_equal: bool = True


class Silence(Struct, frozen=True):
    id: str
    matchers: list[SilenceMatcher]
    active: bool  # otherwise it has yet to start
    starts_at: float
    ends_at: float
    created_by: str
    comment: str


class _Receiver(Struct):
    name: str


class _State(Struct, rename="camel"):
    state: str
    silenced_by: list[str] | None = None
    inhibited_by: list[str] | None = None


class _Alert(Struct, rename="camel"):
    fingerprint: str
    labels: dict[str, str]
    starts_at: datetime
    status: _State
    annotations: dict[str, str] | None = None
    receivers: list[_Receiver] | None = None
    generator_url: str = field(name="generatorURL", default="")


class _Cluster(Struct):
    status: str
    peers: list[dict[str, str]] | None = None


class _Status(Struct, rename="camel"):
    uptime: datetime  # despite its name, when it started
    cluster: _Cluster
    config: dict[str, str]
    version_info: dict[str, str]


class _Silence(Struct, rename="camel"):
    id: str
    matchers: list[SilenceMatcher]
    status: _State
    starts_at: datetime
    ends_at: datetime
    created_by: str
    comment: str


class Alertmanager:
    """Raises only `ConnectorError`."""

    def __init__(self, url: str, settings: Access) -> None:
        self.url = url
        self._api = Endpoint(f"Alertmanager at {url}", url, settings)

    def prepare_reload(self, settings: Access) -> Callable[[], None]:
        return self._api.prepare_reload(settings)

    async def list_alerts(self, filters: Iterable[str] = ()) -> list[ListedAlert]:
        """Return the unresolved alerts that match all `filters`, such as `node="gpu-1"`."""
        alerts = await self._api.fetch(list[_Alert], "GET", "/api/v2/alerts", params={"filter": [*filters]})
        return [
            ListedAlert(
                fingerprint=alert.fingerprint,
                labels=alert.labels,
                annotations=alert.annotations or {},
                starts_at=alert.starts_at.timestamp(),
                generator_url=alert.generator_url,
                receivers=[receiver.name for receiver in alert.receivers or ()],
                suppressed=alert.status.state == "suppressed",
                silenced_by=alert.status.silenced_by or [],
                inhibited_by=alert.status.inhibited_by or [],
            )
            for alert in alerts
        ]

    async def get_status(self) -> Status:
        status = await self._api.fetch(_Status, "GET", "/api/v2/status")
        return Status(
            started_at=status.uptime.timestamp(),
            ready=status.cluster.status != "settling",
            peers=len(status.cluster.peers or ()),
            version=status.version_info.get("version", ""),
            config=status.config.get("original", ""),
        )

    async def list_silences(self) -> list[Silence]:
        """Return the active and pending silences."""
        return [
            Silence(
                id=silence.id,
                matchers=silence.matchers,
                active=silence.status.state == "active",
                starts_at=silence.starts_at.timestamp(),
                ends_at=silence.ends_at.timestamp(),
                created_by=silence.created_by,
                comment=silence.comment,
            )
            for silence in await self._api.fetch(list[_Silence], "GET", "/api/v2/silences")
            if silence.status.state != "expired"
        ]

    async def close(self) -> None:
        await self._api.close()
