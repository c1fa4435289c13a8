"""A client for Prometheus's HTTP API, which Thanos, Mimir and VictoriaMetrics also implement."""

from collections.abc import Callable
from datetime import datetime
from typing import Any

import httpx
import msgspec
from msgspec import Raw, Struct, field

from burnwarden.config.monitoring import PrometheusSettings
from burnwarden.connectors.errors import ConnectorError, PermanentError, TemporaryError
from burnwarden.connectors.http import Endpoint, classify_failure
from burnwarden.domain.units import Duration

# Thanos and a VictoriaMetrics cluster otherwise answer from whichever stores are up.
_COMPLETE_RESPONSE_PARAMETERS = {"partial_response": "false", "deny_partial_response": "1"}
# Cached results omit samples that arrived late, and VictoriaMetrics shifts the steps of cacheable queries.
_NO_CACHE_PARAMETERS = {"nocache": "1"}
_NO_CACHE_HEADERS = {"Cache-Control": "no-store"}
# Annotations about the query itself. Every other warning comes from a storage backend that did not answer.
_QUERY_ANNOTATION_PREFIXES = ("PromQL info:", "PromQL warning:")


class Series(Struct, frozen=True):
    labels: dict[str, str]
    samples: list[tuple[float, float]]  # (time, value), oldest first; a value may be NaN or infinite

    @property
    def value(self) -> float:
        return self.samples[-1][1]


class ActiveAlert(Struct, frozen=True, rename="camel"):
    labels: dict[str, str]
    state: str  # pending or firing
    annotations: dict[str, str] = {}
    since: datetime | None = field(name="activeAt", default=None)

    @property
    def active_at(self) -> float | None:
        return self.since.timestamp() if self.since else None


class Rule(Struct, rename="camel"):
    name: str
    type: str  # alerting or recording
    query: str
    health: str = "unknown"  # ok, err or unknown
    last_error: str = ""
    duration: float = 0  # the rule's `for`, in seconds
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    state: str = ""  # inactive, pending or firing
    alerts: list[ActiveAlert] = []
    group: str = ""
    file: str = ""
    interval: float = 0  # the group's evaluation interval, in seconds


class Target(Struct, frozen=True, rename="camel"):
    labels: dict[str, str]
    scrape_url: str
    health: str  # up, down or unknown
    scrape_pool: str = ""
    last_error: str = ""
    scrape_interval: str = ""


class _ApiResponse[T](Struct, rename="camel"):
    data: T
    warnings: list[str] | None = None
    is_partial: bool = False


class _Result(Struct, rename="camel"):
    result_type: str
    result: Raw


class _Series(Struct):
    metric: dict[str, str]
    value: tuple[float, str] | None = None
    values: list[tuple[float, str]] = []


class _Group(Struct):
    name: str
    rules: list[Rule]
    file: str = ""
    interval: float = 0


class _Peer(Struct):
    url: str


class _Lists(Struct, rename="camel"):
    groups: list[_Group] | None = None
    alerts: list[ActiveAlert] | None = None
    active_targets: list[Target] | None = None
    active_alertmanagers: list[_Peer] | None = None


class _Failure(Struct):
    error: str


class _Api(Endpoint):
    def classify_response(self, response: httpx.Response) -> ConnectorError:
        try:
            cause = msgspec.json.decode(response.content, type=_Failure).error
        except msgspec.DecodeError:
            return super().classify_response(response)
        return classify_failure(self.name, response, self.redact_text(cause))


class Prometheus:
    """Raises only `ConnectorError`; a query that Prometheus rejects is a `PermanentError`.

    A partial response is a `TemporaryError`: the missing series could be the failing ones.
    """

    def __init__(self, settings: PrometheusSettings) -> None:
        self.url = settings.url
        self._api = _Api("Prometheus", settings.url, settings)

    def prepare_reload(self, settings: PrometheusSettings) -> Callable[[], None]:
        return self._api.prepare_reload(settings)

    async def query(self, expr: str, at: float | None = None) -> list[Series]:
        """Return one sample per series, or the raw samples of a range selector. A scalar has no labels."""
        return await self._evaluate("query", {"query": expr} | ({} if at is None else {"time": f"{at:.3f}"}))

    async def query_range(self, expr: str, start: float, end: float, step: float) -> list[Series]:
        """Evaluate `expr` from `start` to `end`. Prometheus rejects more than 11,000 steps.

        A query frontend may round `start` and `end` down to a multiple of `step`. It does not alter instant
        queries, so a range of one point is sent as one.
        """
        if start == end:
            return await self.query(expr, end)
        times = {"start": f"{start:.3f}", "end": f"{end:.3f}", "step": f"{step:.3f}"}
        return await self._evaluate("query_range", {"query": expr} | times)

    async def list_rules(self) -> list[Rule]:
        groups = (await self._fetch_list("rules")).groups or []
        return [
            msgspec.structs.replace(rule, group=group.name, file=group.file, interval=group.interval)
            for group in groups
            for rule in group.rules
        ]

    async def list_alerts(self) -> list[ActiveAlert]:
        return (await self._fetch_list("alerts")).alerts or []

    async def list_targets(self) -> list[Target]:
        return (await self._fetch_list("targets", params={"state": "active"})).active_targets or []

    async def list_alertmanagers(self) -> list[str]:
        """Return the base URLs of the Alertmanagers that Prometheus sends alerts to."""
        peers = (await self._fetch_list("alertmanagers")).active_alertmanagers or []
        return [peer.url.rpartition("/api/")[0] for peer in peers]

    async def get_flags(self) -> dict[str, str]:
        return (await self._api.fetch(_ApiResponse[dict[str, str]], "GET", "/api/v1/status/flags")).data

    async def get_config(self) -> str:
        """Return the configuration as YAML, with secrets hidden."""
        response = await self._api.fetch(_ApiResponse[dict[str, str]], "GET", "/api/v1/status/config")
        return response.data.get("yaml", "")

    async def get_retention(self) -> float | None:
        """Return the retention in seconds, or None if it is not reported or is limited only by size."""
        try:
            info = await self._api.fetch(_ApiResponse[dict[str, Any]], "GET", "/api/v1/status/runtimeinfo")
        except PermanentError:
            return None
        # "15d", "512MiB" or "15d or 512MiB"
        retention = str(info.data.get("storageRetention", "")).partition(" ")[0]
        try:
            return Duration.parse(retention) or None
        except ValueError:
            return None

    async def close(self) -> None:
        await self._api.close()

    async def _fetch_list(self, resource: str, **options: Any) -> _Lists:
        response = await self._api.fetch(_ApiResponse[_Lists], "GET", f"/api/v1/{resource}", **options)
        return self._require_complete(response)

    def _require_complete[T](self, response: _ApiResponse[T]) -> T:
        warnings = [
            text for text in response.warnings or () if not text.startswith(_QUERY_ANNOTATION_PREFIXES)
        ]
        if warnings or response.is_partial:
            cause = self._api.redact_text("; ".join(warnings)) or "isPartial is true"
            raise TemporaryError(f"Prometheus returned a partial response, which is not used ({cause})")
        return response.data

    async def _evaluate(self, path: str, form: dict[str, str]) -> list[Series]:
        form = form | _COMPLETE_RESPONSE_PARAMETERS | _NO_CACHE_PARAMETERS
        data = self._require_complete(
            await self._api.fetch(
                _ApiResponse[_Result], "POST", f"/api/v1/{path}", data=form, headers=_NO_CACHE_HEADERS
            )
        )
        try:
            if data.result_type == "scalar":
                results = [_Series({}, msgspec.json.decode(data.result, type=tuple[float, str]))]
            else:
                results = msgspec.json.decode(data.result, type=list[_Series] | None) or []
            # Native histograms come with neither `value` nor `values`.
            points = (
                (result.metric, [result.value] if result.value else result.values) for result in results
            )
            return [
                Series(labels, [(timestamp, float(text)) for timestamp, text in samples])
                for labels, samples in points
                if samples
            ]
        except msgspec.DecodeError, ValueError:
            raise PermanentError(
                f"the query gives a {self._api.redact_text(data.result_type)}, not numbers"
            ) from None
