"""GitHub Issues. The notification key is in the issue's body, because GitHub may silently drop labels."""

import re
import time
from collections.abc import Callable, Sequence

import httpx
from msgspec import Struct
from msgspec.structs import replace

from burnwarden.config.destinations import GitHubSettings
from burnwarden.connectors.destinations.layout import Block, build_full_blocks, build_update_blocks
from burnwarden.connectors.destinations.markup import render_markdown
from burnwarden.connectors.destinations.rate_limit import RateLimitedEndpoint
from burnwarden.connectors.destinations.tickets import BaseTracker, build_delivery_id
from burnwarden.connectors.destinations.truncation import count_utf16_units, format_title, render_within_limit
from burnwarden.connectors.errors import ConnectorError, PermanentError, TemporaryError
from burnwarden.connectors.http import parse_retry_after
from burnwarden.domain.notifications.model import Notification, Receipt
from burnwarden.domain.units import HOUR, MINUTE, to_datetime

_MAX_BODY_LENGTH = 65_536
_PAGE_SIZE = 100
_MAX_LISTED_PAGES = 3


class _Issue(Struct):
    number: int
    html_url: str = ""
    state: str = "open"
    body: str | None = None
    pull_request: object = None


class _SearchResult(Struct):
    items: list[_Issue]
    incomplete_results: bool = False


class _Repository(Struct):
    has_issues: bool = True
    archived: bool = False


class _AssigneeError(PermanentError):
    """An assignee does not exist or has no access to the repository."""


class _Api(RateLimitedEndpoint):
    def classify_response(self, response: httpx.Response) -> ConnectorError:
        """GitHub throttles with 403 as well as 429."""
        delay_seconds = parse_retry_after(response)
        reset = response.headers.get("x-ratelimit-reset", "")
        if (
            delay_seconds is None
            and response.headers.get("x-ratelimit-remaining") == "0"
            and reset.isdecimal()
        ):
            delay_seconds = min(max(int(reset) - time.time(), 1.0), HOUR)
        is_throttled = delay_seconds is not None or "rate limit" in response.text.lower()
        if response.status_code == 429 or (response.status_code == 403 and is_throttled):
            return TemporaryError(
                "GitHub's rate limit is reached",
                retry_after=MINUTE if delay_seconds is None else delay_seconds,
            )
        error = super().classify_response(response)
        if response.status_code == 422 and re.search(r'"field":\s*"assignees?"', response.text):
            return _AssigneeError(str(error))
        return error


class GitHub(BaseTracker):
    concurrency = 1  # GitHub requires serial requests

    def __init__(self, settings: GitHubSettings) -> None:
        self._settings = settings
        self._issues_path = f"/repos/{settings.repository}/issues"
        headers = {
            "Authorization": f"Bearer {settings.token.get_value()}",
            "Accept": "application/vnd.github+json",
            "X-GitHub-Api-Version": "2022-11-28",
        }
        limits = [(75, MINUTE), (480, HOUR)]  # GitHub's limits are 80 and 500
        super().__init__(_Api("GitHub", settings.url, settings, limits=limits, headers=headers), settings)

    async def verify_project(self) -> None:
        name = self._settings.repository
        try:
            repository = await self._api.fetch(_Repository, "GET", f"/repos/{name}")
        except PermanentError as error:
            raise PermanentError(f"repository {name} does not exist, or cannot be read: {error}") from None
        if repository.archived or not repository.has_issues:
            raise PermanentError(f"repository {name} is archived, or has its issues disabled")

    async def open(self, notification: Notification) -> Receipt:
        assignees = () if notification.drill else self._settings.assignees
        try:
            return await self._create_issue(notification, assignees)
        except _AssigneeError:
            warning = f"This could not be assigned to {', '.join(assignees)}: check `assignees`."
            note = f"{warning}\n{notification.note}"
            return await self._create_issue(replace(notification, note=note), ())

    async def _create_issue(self, notification: Notification, assignees: Sequence[str]) -> Receipt:
        issue = {
            "title": format_title(notification, 256),
            "body": _render_body(_format_marker(notification.key), notification, build_full_blocks),
            "labels": self._build_labels(notification),
            "assignees": assignees,
        }
        return _build_receipt(await self._api.fetch(_Issue, "POST", self._issues_path, json=issue))

    async def find(self, key: str) -> list[Receipt]:
        """The search index lags behind the list, so it is used only beyond the newest pages of issues."""
        issues: list[_Issue] = []
        for number in range(1, _MAX_LISTED_PAGES + 1):
            query = {
                "state": "open",
                "sort": "created",
                "direction": "desc",
                "per_page": _PAGE_SIZE,
                "page": number,
            }
            page = await self._api.fetch(list[_Issue], "GET", self._issues_path, params=query)
            issues += page
            if len(page) < _PAGE_SIZE:
                break
        else:
            issues += await self._search_issues(key)
        receipts_by_number = {
            issue.number: _build_receipt(issue)
            for issue in issues
            if issue.pull_request is None and (issue.body or "").startswith(_format_marker(key))
        }
        return [receipts_by_number[number] for number in sorted(receipts_by_number)]

    async def _search_issues(self, key: str) -> list[_Issue]:
        terms = f'repo:{self._settings.repository} is:issue is:open in:body "{key}"'
        result = await self._api.fetch(
            _SearchResult, "GET", "/search/issues", params={"q": terms, "per_page": _PAGE_SIZE}
        )
        if result.incomplete_results:
            raise TemporaryError("GitHub's search timed out")
        return result.items

    async def _add_comment(self, ref: str, notification: Notification) -> None:
        body = _render_body(
            _format_marker(build_delivery_id(notification)), notification, build_update_blocks
        )
        await self._api.send("POST", f"{self._issues_path}/{ref}/comments", json={"body": body})

    async def _fetch_comments(self, ref: str) -> str:
        since = to_datetime(time.time() - HOUR).strftime("%Y-%m-%dT%H:%M:%SZ")
        query = {"since": since, "per_page": _PAGE_SIZE}
        return (await self._api.send("GET", f"{self._issues_path}/{ref}/comments", params=query)).text

    async def _close_ticket(self, ref: str) -> None:
        path = f"{self._issues_path}/{ref}"
        if (await self._api.fetch(_Issue, "GET", path)).state == "open":
            await self._api.send("PATCH", path, json={"state": "closed", "state_reason": "completed"})


def _format_marker(text: str) -> str:
    """The marker starts the body, so alert text cannot imitate it."""
    return f"<!-- burnwarden: {text} -->"


def _render_body(
    marker: str, notification: Notification, build_blocks: Callable[[Notification], list[Block]]
) -> str:
    return render_within_limit(
        notification,
        lambda truncated: f"{marker}\n\n{render_markdown(build_blocks(truncated))}",
        lambda body: count_utf16_units(body) <= _MAX_BODY_LENGTH,
    )


def _build_receipt(issue: _Issue) -> Receipt:
    return Receipt(str(issue.number), issue.html_url)
