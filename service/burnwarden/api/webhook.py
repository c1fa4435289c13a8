"""The Alertmanager webhook route, and the router of all incoming webhooks."""

from dataclasses import dataclass
from typing import Any

from litestar import Request, Router, post
from litestar.openapi import spec
from msgspec import Struct

from burnwarden.api import body_limits
from burnwarden.api.pagerduty import receive_pagerduty_event
from burnwarden.domain.alerts import MAX_BODY_BYTES
from burnwarden.workflows.intake.receiver import AlertReceiver

_TEXT = spec.Schema(type=spec.OpenAPIType.STRING)
_TEXTS = spec.Schema(type=spec.OpenAPIType.OBJECT, additional_properties=_TEXT)
_TIME = spec.Schema(type=spec.OpenAPIType.STRING, format=spec.OpenAPIFormat.DATE_TIME)
_ALERT = spec.Schema(
    type=spec.OpenAPIType.OBJECT,
    required=["labels"],
    properties={
        "status": spec.Schema(enum=["firing", "resolved"]),
        "labels": _TEXTS,
        "annotations": _TEXTS,
        "startsAt": _TIME,
        "endsAt": _TIME,
        "fingerprint": _TEXT,
        "generatorURL": _TEXT,
    },
)
_BODY = spec.Schema(
    type=spec.OpenAPIType.OBJECT,
    required=["alerts"],
    properties={
        "receiver": _TEXT,
        "truncatedAlerts": spec.Schema(type=spec.OpenAPIType.INTEGER),
        "alerts": spec.Schema(type=spec.OpenAPIType.ARRAY, items=_ALERT),
    },
)


@dataclass
class _Operation(spec.Operation):
    """The handler reads its own body, so Litestar cannot describe it."""

    def __post_init__(self) -> None:
        content = {"application/json": spec.OpenAPIMediaType(schema=_BODY)}
        self.request_body = spec.RequestBody(content=content, required=True)


class Committed(Struct):
    alerts: int


@post(
    "/alertmanager",
    role="webhook",
    status_code=200,
    request_max_body_size=MAX_BODY_BYTES,
    operation_id="receiveAlerts",
    operation_class=_Operation,
    summary="Ingest an Alertmanager or Grafana webhook",
)
async def receive_alerts(request: Request[Any, Any, Any]) -> Committed:
    """200 means that every alert is committed. The body may be up to 32 MiB."""
    intake: AlertReceiver = request.app.state["intake"]
    return Committed(await intake.receive_webhook(await body_limits.read_body(request)))


router = Router("/webhooks", route_handlers=[receive_alerts, receive_pagerduty_event], tags=["Alerts"])
