"""The list of maintenance windows, and the forms that add and end one."""

import time
from datetime import datetime
from typing import Annotated

from litestar import get, post
from litestar.params import URLEncodedBody
from msgspec import Meta

from burnwarden.api.common_schemas import Id, Injected, parse_duration, to_timestamp
from burnwarden.console.forms import Form
from burnwarden.console.rendering import ConsoleRequest, Html, build_command_response, render_page
from burnwarden.domain.errors import InvalidError
from burnwarden.domain.hostlists import parse_hostlist
from burnwarden.workflows.incidents.commands import OperatorCommands
from burnwarden.workflows.queries.status import StatusQueries, list_window_views


class WindowForm(Form):
    nodes: Annotated[str, Meta(max_length=100_000)] = ""  # a host list
    labels: Annotated[str, Meta(max_length=4000)] = ""  # KEY=VALUE pairs, separated by commas or spaces
    all_nodes: bool = False
    starts_at: Annotated[str, Meta(max_length=40)] = ""

    def parse_labels(self) -> dict[str, str]:
        labels = {}
        for pair in self.labels.replace(",", " ").split():
            name, separator, value = pair.partition("=")
            if not name or not separator:
                raise InvalidError(f"the label {pair[:100]!r} is not KEY=VALUE")
            labels[name] = value.strip('"')
        return labels

    def parse_start_time(self) -> float:
        """Return Unix seconds. An empty `starts_at` is now, and one without a zone is UTC."""
        if not self.starts_at:
            return time.time()
        try:
            start = datetime.fromisoformat(self.starts_at)
        except ValueError:
            raise InvalidError(f"the start {self.starts_at!r} is not a time like 2030-05-17T14:00") from None
        return to_timestamp(start)


@get("/maintenance")
async def show_windows(request: ConsoleRequest, status_queries: Injected[StatusQueries]) -> Html:
    windows = list_window_views(await status_queries.read_controls())
    return await render_page(request, "maintenance.html", windows=windows)


@post("/maintenance")
async def add_window(
    request: ConsoleRequest,
    commands: Injected[OperatorCommands],
    actor: Injected[str],
    data: URLEncodedBody[WindowForm],
) -> Html:
    node_names, labels = parse_hostlist(data.nodes), data.parse_labels()
    # Fields that were left empty by mistake must not suppress node actions for the whole fleet.
    if bool(node_names or labels) == data.all_nodes:
        raise InvalidError("either enter nodes or labels, or select “Every node”")
    starts_at = data.parse_start_time()
    ends_at = starts_at + parse_duration(data.duration.strip())
    await commands.plan_window(actor, data.require_reason(), starts_at, ends_at, node_names, labels)
    return build_command_response(request, "maintenance")


@post("/maintenance/{id:int}/end")
async def end_window(
    request: ConsoleRequest, id: Id, commands: Injected[OperatorCommands], actor: Injected[str]
) -> Html:
    await commands.end_window(id, actor)
    return build_command_response(request, "maintenance")


ROUTES = (show_windows, add_window, end_window)
