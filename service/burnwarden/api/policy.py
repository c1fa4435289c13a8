"""The deploy gate: policy status, freezes, thaws and exceptions."""

import time
from datetime import datetime
from typing import Annotated, Any

from litestar import Request, Response, Router, delete, get, post
from litestar.openapi import ResponseSpec
from litestar.params import FromQuery, HeaderParameter, JSONBody, PathParameter, QueryParameter
from msgspec import Meta, Struct

from burnwarden.api.access import authenticate_token, require_role
from burnwarden.api.common_schemas import (
    DEFAULT_LIMIT,
    Cursor,
    Id,
    Injected,
    Limit,
    Name,
    Page,
    Reason,
    RequestBody,
    build_page,
    name_schema,
    paginate_items,
    parse_duration,
    parse_id_cursor,
    to_optional_datetime,
)
from burnwarden.auth.tokens import Keyring
from burnwarden.domain.budgets.freezes import (
    Freeze,
    FreezeKind,
    FreezeOverride,
    FreezeOverrideKind,
    PolicyDecision,
)
from burnwarden.domain.runbooks.model import BudgetState
from burnwarden.workflows.budgets.service import BudgetService

# Litestar reserves the parameter name `scope`.
ScopeName = Annotated[str, PathParameter(description="The scope.")]
ScopeFilter = Annotated[str | None, QueryParameter(name="scope")]
ChangeId = Annotated[
    str, QueryParameter(description="The ID of the change, which may have its own exception.")
]
ChangeIdHeader = Annotated[
    str,
    HeaderParameter(
        name="Burnwarden-Change", description="`change` in UTF-8, for clients that cannot encode a URL."
    ),
]


class PolicyStatus(Struct, kw_only=True):
    scope: str
    state: BudgetState
    changes_allowed: Annotated[bool, Meta(description="The value that a deploy gate should use.")]
    reasons: list[str]
    unknown_slos: Annotated[list[str], Meta(description="The scope's SLOs that cannot be evaluated.")]
    as_of: Annotated[datetime | None, Meta(description="The end of the data of its least recent budget.")]
    data_age_seconds: int | None


class FreezeRecord(Struct, kw_only=True):
    id: int
    scope: str
    kind: FreezeKind
    slo: str | None
    incident: int | None
    active: Annotated[bool, Meta(description="Its cause persists. An exception or thaw may override it.")]
    reason: str
    author: str
    started_at: datetime
    expires_at: datetime | None
    ended_at: datetime | None
    ended_by: str
    end_reason: str


class ExceptionRecord(Struct, kw_only=True):
    id: int
    scope: str
    kind: FreezeOverrideKind
    change: Annotated[str | None, Meta(description="The ID of the only change that it allows, if any.")]
    active: bool
    reason: str
    author: str
    granted_at: datetime
    expires_at: datetime
    revoked_at: datetime | None
    revoked_by: str


class ScopeChange(RequestBody, frozen=True, kw_only=True):
    scope: Name
    reason: Reason
    duration: Annotated[str | None, Meta(description="How long it lasts, such as `2h`.")] = None

    @property
    def duration_seconds(self) -> float | None:
        return None if self.duration is None else parse_duration(self.duration)


class ExceptionRequest(ScopeChange, frozen=True, kw_only=True):
    change: Annotated[str | None, Meta(description="Allow only the change that has this ID.")] = None


class FlaggerCall(Struct):
    metadata: Annotated[
        dict[str, str] | None,
        Meta(description="`token` contains a token with the read role, and `change` the ID of the change."),
    ] = None


def _to_policy_status(decision: PolicyDecision) -> PolicyStatus:
    return PolicyStatus(
        scope=decision.scope,
        state=decision.state,
        changes_allowed=decision.changes_allowed,
        reasons=decision.reasons,
        unknown_slos=decision.unknown,
        as_of=to_optional_datetime(decision.as_of),
        data_age_seconds=None if decision.as_of is None else max(round(time.time() - decision.as_of), 0),
    )


def _to_freeze_record(freeze: Freeze) -> FreezeRecord:
    active = freeze.is_active(time.time())
    expired = not active and freeze.ended_at is None
    return FreezeRecord(
        id=freeze.id,
        scope=freeze.scope,
        kind=freeze.kind,
        slo=freeze.cause if freeze.kind == "budget" else None,
        incident=int(freeze.cause) if freeze.kind == "incident" else None,
        active=active,
        reason=freeze.reason,
        author=freeze.author,
        started_at=to_optional_datetime(freeze.started_at),
        expires_at=to_optional_datetime(freeze.expires_at),
        ended_at=to_optional_datetime(freeze.expires_at if expired else freeze.ended_at),
        ended_by=freeze.ended_by,
        end_reason="expired" if expired else freeze.end_reason,
    )


def _to_exception_record(override: FreezeOverride) -> ExceptionRecord:
    return ExceptionRecord(
        id=override.id,
        scope=override.scope,
        kind=override.kind,
        change=override.change or None,
        active=override.is_active(time.time()),
        reason=override.reason,
        author=override.author,
        granted_at=to_optional_datetime(override.granted_at),
        expires_at=to_optional_datetime(override.expires_at),
        revoked_at=to_optional_datetime(override.revoked_at),
        revoked_by=override.revoked_by,
    )


@get(
    "/policy",
    role="read",
    operation_id="listPolicies",
    summary="List the scopes, and whether each may change",
)
async def list_policies(
    budgets: Injected[BudgetService], limit: Limit = DEFAULT_LIMIT, cursor: Cursor = None
) -> Annotated[Page[PolicyStatus], name_schema("PolicyPage")]:
    return paginate_items(
        [_to_policy_status(decision) for decision in budgets.policy.list_decisions()], limit, cursor
    )


@get("/policy/{name:str}", role="read", operation_id="getPolicy", summary="Check whether a scope may change")
async def get_policy(
    request: Request[Any, Any, Any],
    name: ScopeName,
    change: ChangeId = "",
    change_header: ChangeIdHeader = "",
) -> PolicyStatus:
    """Returns 200 whether or not changes are allowed, as Argo Rollouts requires."""
    # Litestar decodes headers as Latin-1.
    change = change or change_header.encode("latin-1").decode(errors="replace")
    return _to_policy_status(request.app.state["budgets"].policy.get_decision(name, change))


@post(
    "/policy/{name:str}/flagger",
    role="public",
    status_code=200,
    operation_id="askForFlagger",
    summary="Answer a Flagger webhook",
    responses={
        423: ResponseSpec(PolicyStatus, generate_examples=False, description="Changes are not allowed")
    },
)
async def handle_flagger_webhook(
    budgets: Injected[BudgetService], keyring: Injected[Keyring], name: ScopeName, data: JSONBody[FlaggerCall]
) -> Response[PolicyStatus]:
    """Flagger reads only the status code and cannot send headers, so its token is in the body."""
    require_role(authenticate_token(keyring, (data.metadata or {}).get("token", "").encode()), "read")
    decision = budgets.policy.get_decision(name, (data.metadata or {}).get("change", ""))
    return Response(_to_policy_status(decision), status_code=200 if decision.changes_allowed else 423)


@get("/freezes", role="read", operation_id="listFreezes", summary="List freezes, the newest first")
async def list_freezes(
    budgets: Injected[BudgetService],
    scope_filter: ScopeFilter = None,
    active: FromQuery[bool | None] = None,
    limit: Limit = DEFAULT_LIMIT,
    cursor: Cursor = None,
) -> Annotated[Page[FreezeRecord], name_schema("FreezePage")]:
    freezes, total = await budgets.controls.list_freezes(
        scope_filter, active, parse_id_cursor(cursor), limit + 1
    )
    return build_page(
        [_to_freeze_record(freeze) for freeze in freezes], total, limit, lambda freeze: freeze.id
    )


@post("/freezes", operation_id="freezeScope", summary="Freeze a scope")
async def freeze_scope(
    budgets: Injected[BudgetService], actor: Injected[str], data: JSONBody[ScopeChange]
) -> FreezeRecord:
    """With no `duration` it lasts until a thaw."""
    return _to_freeze_record(
        await budgets.controls.freeze_scope(data.scope, data.reason, actor, data.duration_seconds)
    )


@post("/thaws", status_code=200, operation_id="thawScope", summary="Thaw a scope")
async def thaw_scope(
    budgets: Injected[BudgetService], actor: Injected[str], data: JSONBody[ScopeChange]
) -> PolicyStatus:
    """Ends its manual freezes, and overrides those of budgets and incidents for `duration`, by default 4h."""
    await budgets.controls.thaw_scope(data.scope, data.reason, actor, data.duration_seconds)
    return _to_policy_status(budgets.policy.evaluate_scope(data.scope))


@get("/exceptions", role="read", operation_id="listExceptions", summary="List exceptions and manual thaws")
async def list_exceptions(
    budgets: Injected[BudgetService],
    scope_filter: ScopeFilter = None,
    active: FromQuery[bool | None] = None,
    limit: Limit = DEFAULT_LIMIT,
    cursor: Cursor = None,
) -> Annotated[Page[ExceptionRecord], name_schema("ExceptionPage")]:
    overrides, total = await budgets.controls.list_waivers(
        scope_filter, active, parse_id_cursor(cursor), limit + 1
    )
    return build_page(
        [_to_exception_record(override) for override in overrides], total, limit, lambda override: override.id
    )


@post("/exceptions", operation_id="grantException", summary="Temporarily allow changes to a frozen scope")
async def grant_exception(
    budgets: Injected[BudgetService], actor: Injected[str], data: JSONBody[ExceptionRequest]
) -> ExceptionRecord:
    """By default for 1h."""
    return _to_exception_record(
        await budgets.controls.grant_exception(
            data.scope, data.reason, actor, data.duration_seconds, data.change
        )
    )


@delete(
    "/exceptions/{id:int}",
    status_code=200,
    operation_id="revokeException",
    summary="End an exception or thaw early",
)
async def revoke_exception(budgets: Injected[BudgetService], actor: Injected[str], id: Id) -> ExceptionRecord:
    return _to_exception_record(await budgets.controls.revoke_waiver(id, actor))


router = Router(
    "/api/v1",
    route_handlers=[
        list_policies,
        get_policy,
        handle_flagger_webhook,
        list_freezes,
        freeze_scope,
        thaw_scope,
        list_exceptions,
        grant_exception,
        revoke_exception,
    ],
    tags=["Policy"],
)
