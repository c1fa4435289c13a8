"""The scorecard, as a page or a file."""

import time
from typing import Annotated, Literal

from litestar import Response, get
from litestar.params import FromQuery, QueryParameter

from burnwarden.api.common_schemas import Injected
from burnwarden.console.rendering import HEADERS, ConsoleRequest, Html, render_page
from burnwarden.domain.units import DAY
from burnwarden.workflows.scorecard import exports
from burnwarden.workflows.scorecard.service import ScorecardService

_EXPORT_FORMATS = {
    "csv": ("text/csv", exports.render_scorecard_csv),
    "md": ("text/markdown", exports.render_scorecard_markdown),
}


@get("/scorecard")
async def show_scorecard(
    request: ConsoleRequest,
    scorecards: Injected[ScorecardService],
    days: Annotated[int, QueryParameter(ge=1, le=366)] = 28,
    pool: Annotated[str, QueryParameter(max_length=253)] = "",
    file: FromQuery[Literal["csv", "md"] | None] = None,
) -> Html:
    card = await scorecards.build_scorecard(time.time() - days * DAY, None, pool or None)
    if file is None:
        return await render_page(request, "scorecard.html", card=card, days=days)
    media_type, render_export = _EXPORT_FORMATS[file]
    disposition = f'attachment; filename="scorecard-{card.until:%Y-%m-%d}.{file}"'
    return Response(
        render_export(card), media_type=media_type, headers=HEADERS | {"Content-Disposition": disposition}
    )


ROUTES = (show_scorecard,)
