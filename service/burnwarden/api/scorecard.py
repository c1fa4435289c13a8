"""The scorecard, the nodes' outages, vendor claims and postmortem drafts."""

from datetime import datetime
from typing import Annotated

from litestar import Router, get
from litestar.di import Provide
from litestar.openapi import ResponseSpec
from litestar.params import FromQuery, QueryParameter
from litestar.response import Stream

from burnwarden.api.common_schemas import (
    DEFAULT_LIMIT,
    Cursor,
    Id,
    Injected,
    Limit,
    Page,
    name_schema,
    parse_duration,
    parse_id_cursor,
    to_timestamp,
)
from burnwarden.domain.scorecard.model import Scorecard
from burnwarden.domain.scorecard.vendor_claims import VendorClaim
from burnwarden.workflows.scorecard import exports
from burnwarden.workflows.scorecard.outages import Batches, NodeOutage
from burnwarden.workflows.scorecard.service import ScorecardService

CSV, MARKDOWN = "text/csv", "text/markdown"
Since = Annotated[datetime | None, QueryParameter(description="By default, 28 days before `until`.")]
Until = Annotated[datetime | None, QueryParameter(description="By default, now.")]
Pool = Annotated[str | None, QueryParameter(max_length=253, description="By default, all pools.")]
JobNodes = Annotated[int | None, QueryParameter(ge=1, le=1_000_000, description="The job to forecast for.")]
Checkpoint = Annotated[str | None, QueryParameter(description="How long its checkpoints take, such as `2m`.")]


def _describe_stream(media_type: str) -> dict[int, ResponseSpec]:
    description = "The response is streamed. If generating it fails, the connection is closed."
    return {200: ResponseSpec(str, generate_examples=False, description=description, media_type=media_type)}


async def _build_scorecard(
    scorecards: Injected[ScorecardService],
    since: Since = None,
    until: Until = None,
    pool: Pool = None,
    job_nodes: JobNodes = None,
    checkpoint_time: Checkpoint = None,
) -> Scorecard:
    checkpoint = parse_duration(checkpoint_time) if checkpoint_time else None
    return await scorecards.build_scorecard(
        to_timestamp(since), to_timestamp(until), pool, job_nodes, checkpoint
    )


async def _load_outages(
    scorecards: Injected[ScorecardService],
    since: Since = None,
    until: Until = None,
    pool: Pool = None,
    node: FromQuery[str | None] = None,
) -> Batches:
    return (await scorecards.list_outages(to_timestamp(since), to_timestamp(until), node=node, pool=pool))[0]


async def _build_vendor_claim(
    scorecards: Injected[ScorecardService],
    since: Since = None,
    until: Until = None,
    pool: Pool = None,
    node: FromQuery[str | None] = None,
) -> VendorClaim:
    return await scorecards.build_vendor_claim(to_timestamp(since), to_timestamp(until), node=node, pool=pool)


@get("/scorecard", role="read", operation_id="getScorecard", summary="Report reliability over a period")
async def get_scorecard(card: Injected[Scorecard]) -> Scorecard:
    """Each figure's `of` names its denominator, and `previous` is its value in the period before."""
    return card


@get(
    "/scorecard.csv",
    role="read",
    media_type=CSV,
    operation_id="getScorecardCsv",
    summary="Export the scorecard as CSV",
)
async def get_scorecard_csv(card: Injected[Scorecard]) -> str:
    return exports.render_scorecard_csv(card)


@get(
    "/scorecard.md",
    role="read",
    media_type=MARKDOWN,
    operation_id="getScorecardMarkdown",
    summary="Export the scorecard as Markdown",
)
async def get_scorecard_markdown(card: Injected[Scorecard]) -> str:
    return exports.render_scorecard_markdown(card)


@get("/outages", role="read", operation_id="listOutages", summary="List each node's faults and cordons")
async def list_outages(
    scorecards: Injected[ScorecardService],
    since: Since = None,
    until: Until = None,
    pool: Pool = None,
    node: FromQuery[str | None] = None,
    limit: Limit = DEFAULT_LIMIT,
    cursor: Cursor = None,
) -> Annotated[Page[NodeOutage], name_schema("OutagePage")]:
    offset = parse_id_cursor(cursor) or 0
    batches, total = await scorecards.list_outages(
        to_timestamp(since), to_timestamp(until), node=node, pool=pool, offset=offset, limit=limit
    )
    outages = [outage async for batch in batches for outage in batch]
    return Page(outages, total, str(offset + limit) if offset + limit < total else None)


@get(
    "/outages.csv",
    role="read",
    responses=_describe_stream(CSV),
    operation_id="getOutagesCsv",
    summary="Export all outages as CSV",
)
async def get_outages_csv(outages: Injected[Batches]) -> Stream:
    return Stream(exports.stream_outages_csv(outages), media_type=CSV)


@get(
    "/outages.md",
    role="read",
    responses=_describe_stream(MARKDOWN),
    operation_id="getOutagesMarkdown",
    summary="Export all outages as Markdown",
)
async def get_outages_markdown(outages: Injected[Batches]) -> Stream:
    return Stream(exports.stream_outages_markdown(outages), media_type=MARKDOWN)


@get(
    "/vendor-claim",
    role="read",
    operation_id="getVendorClaim",
    summary="Export each node's evidence for a vendor claim",
)
async def get_vendor_claim(claim: Injected[VendorClaim]) -> VendorClaim:
    return claim


@get(
    "/vendor-claim.csv",
    role="read",
    media_type=CSV,
    sync_to_thread=True,
    operation_id="getVendorClaimCsv",
    summary="Export the vendor claim as CSV",
)
def get_vendor_claim_csv(claim: Injected[VendorClaim]) -> str:
    return exports.render_vendor_claim_csv(claim)


@get(
    "/incidents/{id:int}/postmortem",
    role="read",
    media_type=MARKDOWN,
    operation_id="getPostmortem",
    summary="Draft an incident's postmortem",
)
async def get_postmortem(id: Id, scorecards: Injected[ScorecardService]) -> str:
    return await scorecards.render_postmortem(id)


router = Router(
    "/api/v1",
    route_handlers=[
        *(get_scorecard, get_scorecard_csv, get_scorecard_markdown),
        *(list_outages, get_outages_csv, get_outages_markdown, get_postmortem),
        *(get_vendor_claim, get_vendor_claim_csv),
    ],
    dependencies={
        "card": Provide(_build_scorecard),
        "outages": Provide(_load_outages),
        "claim": Provide(_build_vendor_claim),
    },
    response_headers={"X-Content-Type-Options": "nosniff"},
    tags=["scorecard"],
)
