"""The route for PagerDuty's v3 webhooks."""

from typing import Any

from litestar import Request, post
from litestar.exceptions import NotAuthorizedException
from msgspec import Struct

from burnwarden.api import body_limits
from burnwarden.api.access import PUBLIC
from burnwarden.api.common_schemas import Injected
from burnwarden.auth.callers import AuthMethod, Caller
from burnwarden.workflows.notifications.acknowledgements import PagerAcknowledgements, PagerEventOutcome


class PagerEventResult(Struct):
    outcome: PagerEventOutcome
    incident: int | None = None


@post(
    "/pagerduty",
    role=PUBLIC,
    status_code=200,
    operation_id="receivePagerDutyEvent",
    summary="Acknowledge an incident from a PagerDuty v3 webhook",
)
async def receive_pagerduty_event(
    request: Request[Any, Any, Any], pager_acknowledgements: Injected[PagerAcknowledgements]
) -> PagerEventResult:
    """Needs no token, but `X-PagerDuty-Signature` must match a destination's `webhook_secret`.

    Unknown incidents and event types return 200, because PagerDuty disables a subscription after three 4xx.
    """
    body = await body_limits.read_body(request)
    if not pager_acknowledgements.has_valid_signature(body, request.headers.get("x-pagerduty-signature", "")):
        raise NotAuthorizedException("X-PagerDuty-Signature matches the webhook_secret of no destination")
    # The audit log reads the actor from `scope["user"]`.
    request.scope["user"] = Caller("PagerDuty", "webhook", AuthMethod.SIGNATURE)
    if (acknowledgement := pager_acknowledgements.parse_acknowledgement(body)) is None:
        return PagerEventResult(PagerEventOutcome.IGNORED)
    request.scope["user"] = Caller(acknowledgement.actor, "webhook", AuthMethod.SIGNATURE)
    outcome = await pager_acknowledgements.apply_acknowledgement(acknowledgement)
    is_ignored = outcome == PagerEventOutcome.IGNORED
    return PagerEventResult(outcome, None if is_ignored else acknowledgement.incident_id)
