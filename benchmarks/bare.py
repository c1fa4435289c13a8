"""A baseline Litestar application with one route and no authentication."""

from litestar import Litestar, get


@get("/")
async def get_decision() -> dict[str, object]:
    return {"state": "ok", "changes_allowed": True, "reasons": []}


app = Litestar([get_decision], logging_config=None, openapi_config=None)
