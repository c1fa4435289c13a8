"""Jira Cloud (API 3, ADF) and Data Center (API 2, wiki markup). The notification key is a ticket label."""

import json
from collections.abc import Callable
from contextlib import suppress
from typing import Any
from urllib.parse import quote

import httpx
import msgspec
from msgspec import Struct

from burnwarden.config.destinations import JiraSettings
from burnwarden.connectors.destinations.layout import Block, Span, build_full_blocks, build_update_blocks
from burnwarden.connectors.destinations.markup import Json, render_adf, render_wiki
from burnwarden.connectors.destinations.rate_limit import RateLimitedEndpoint
from burnwarden.connectors.destinations.tickets import BaseTracker, build_delivery_id
from burnwarden.connectors.destinations.truncation import (
    count_utf16_units,
    format_title,
    render_within_limit,
    sanitize_url,
)
from burnwarden.connectors.errors import ConnectorError, PermanentError
from burnwarden.connectors.http import build_basic_auth
from burnwarden.domain.notifications.model import Notification, Receipt

_MAX_TEXT_LENGTH = 32_000  # Jira's limit is 32,767; Cloud applies it to the JSON
_PREFERRED_RESOLUTIONS = ("done", "fixed", "resolved", "closed", "completed")


class _Category(Struct):
    key: str


class _Status(Struct, rename="camel"):
    status_category: _Category
    name: str = ""


class _Fields(Struct):
    status: _Status


class _State(Struct):
    fields: _Fields


class _Issue(Struct):
    key: str


class _Page(Struct, rename="camel"):
    issues: list[_Issue]
    next_page_token: str | None = None
    total: int = 0


class _Choice(Struct):
    id: str = ""
    name: str = ""


class _Input(Struct, rename="camel"):
    required: bool = False
    allowed_values: list[_Choice] = []


class _Screen(Struct):
    resolution: _Input | None = None


class _Transition(Struct):
    id: str
    name: str
    to: _Status
    fields: _Screen | None = None


class _Transitions(Struct):
    transitions: list[_Transition]


class _Project(Struct, rename="camel"):
    issue_types: list[_Choice] = []


class _Server(Struct, rename="camel"):
    base_url: str


class _CloudApi(RateLimitedEndpoint):
    """Jira Cloud treats an expired token as anonymous: searches are empty and tickets are not found."""

    async def send(self, method: str, path: str = "", *, json: Any = None, **options: Any) -> httpx.Response:
        response = await super().send(method, path, json=json, **options)
        if method == "GET" and _is_anonymous(response):
            raise self.classify_response(response)
        return response

    def classify_response(self, response: httpx.Response) -> ConnectorError:
        if _is_anonymous(response):
            return PermanentError("Jira refused the token; has it expired, and is `email` its account?")
        return super().classify_response(response)


def _is_anonymous(response: httpx.Response) -> bool:
    return "AUTHENTICATED_FAILED" in response.headers.get("X-Seraph-LoginReason", "")


class Jira(BaseTracker):
    concurrency = 4

    def __init__(self, settings: JiraSettings) -> None:
        token = settings.token.get_value()
        self._settings = settings
        url = settings.url.rstrip("/")
        # A token with scopes works only at Atlassian's gateway, which serves no pages.
        self._site_url = "" if "/ex/jira/" in url else url
        api = (_CloudApi if settings.cloud else RateLimitedEndpoint)(
            "Jira",
            f"{url}/rest/api/{3 if settings.cloud else 2}",
            settings,
            # Cloud's limits for one issue, which a storm's ticket could reach.
            limits=[(20, 2.0), (100, 30.0)] if settings.cloud else [],
            headers={
                "Authorization": build_basic_auth(settings.email, token)
                if settings.email
                else f"Bearer {token}"
            },
            secrets=[token],
        )
        super().__init__(api, settings)

    async def verify_project(self) -> None:
        key, issue_type = self._settings.project, self._settings.issue_type
        try:
            project = await self._api.fetch(_Project, "GET", f"/project/{quote(key, safe='')}")
        except PermanentError as error:
            raise PermanentError(f"project {key} does not exist, or cannot be read: {error}") from None
        names = [choice.name for choice in project.issue_types]
        if issue_type.casefold() not in map(str.casefold, names):
            raise PermanentError(f"project {key} has no issue type {issue_type!r}; it has {', '.join(names)}")

    async def open(self, notification: Notification) -> Receipt:
        settings = self._settings
        priority = settings.priorities.get("info" if notification.drill else notification.severity)
        fields = {
            **settings.fields,
            **({"priority": {"name": priority}} if priority else {}),
            "project": {"key": settings.project},
            "issuetype": {"name": settings.issue_type},
            "summary": format_title(notification, 255),
            "description": self._render_body(notification, build_full_blocks),
            "labels": [*self._build_labels(notification), notification.key],
        }
        await self._discover_site_url()
        return self._build_receipt(await self._api.fetch(_Issue, "POST", "/issue", json={"fields": fields}))

    async def find(self, key: str) -> list[Receipt]:
        # JQL quotes strings as JSON does.
        jql = f"project = {json.dumps(self._settings.project)} AND labels = {json.dumps(key)}"
        query = {"jql": f"{jql} AND statusCategory != Done ORDER BY created ASC", "fields": "summary"}
        path = "/search/jql" if self._settings.cloud else "/search"
        receipts: list[Receipt] = []
        await self._discover_site_url()
        while True:
            page = await self._api.fetch(_Page, "GET", path, params=query)
            receipts += map(self._build_receipt, page.issues)
            if page.next_page_token and page.next_page_token != query.get("nextPageToken"):
                query["nextPageToken"] = page.next_page_token
            elif page.issues and len(receipts) < page.total:
                query["startAt"] = str(len(receipts))
            else:
                return receipts

    async def _add_comment(self, ref: str, notification: Notification) -> None:
        delivery_id_block = Block("paragraph", (Span(build_delivery_id(notification), "code"),))
        body = self._render_body(
            notification, lambda truncated: [*build_update_blocks(truncated), delivery_id_block]
        )
        await self._api.send("POST", f"/issue/{ref}/comment", json={"body": body})

    async def _fetch_comments(self, ref: str) -> str:
        return (await self._api.send("GET", f"/issue/{ref}/comment", params={"orderBy": "-created"})).text

    async def _close_ticket(self, ref: str) -> None:
        state = await self._api.fetch(_State, "GET", f"/issue/{ref}", params={"fields": "status"})
        if state.fields.status.status_category.key == "done":
            return
        path = f"/issue/{ref}/transitions"
        available = await self._api.fetch(_Transitions, "GET", path, params={"expand": "transitions.fields"})
        transition = self._choose_closing_transition(ref, available.transitions)
        body: Json = {"transition": {"id": transition.id}}
        resolution = transition.fields.resolution if transition.fields else None
        if resolution and resolution.required and resolution.allowed_values:
            preferred = min(resolution.allowed_values, key=lambda choice: _rank_resolution(choice.name))
            body["fields"] = {"resolution": {"id": preferred.id}}
        await self._api.send("POST", path, json=body)

    def _choose_closing_transition(self, ref: str, available: list[_Transition]) -> _Transition:
        if configured_name := self._settings.done.casefold():
            candidates = [
                transition
                for transition in available
                if configured_name in (transition.name.casefold(), transition.to.name.casefold())
            ]
        else:
            candidates = [
                transition for transition in available if transition.to.status_category.key == "done"
            ]
        if not candidates:
            names = self._api.redact_text(", ".join(transition.name for transition in available)) or "none"
            raise PermanentError(f"no transition closes {ref}; set `done` to one that Jira offers: {names}")
        return min(
            candidates,
            key=lambda transition: min(
                _rank_resolution(transition.name), _rank_resolution(transition.to.name)
            ),
        )

    def _render_body(
        self, notification: Notification, build_blocks: Callable[[Notification], list[Block]]
    ) -> Json | str:
        render = render_adf if self._settings.cloud else render_wiki
        return render_within_limit(
            notification,
            lambda truncated: render(build_blocks(truncated)),
            lambda body: count_utf16_units(msgspec.json.encode(body).decode()) <= _MAX_TEXT_LENGTH,
        )

    async def _discover_site_url(self) -> None:
        if not self._site_url:
            with suppress(ConnectorError):  # the ticket is still created, without a link
                self._site_url = sanitize_url((await self._api.fetch(_Server, "GET", "/serverInfo")).base_url)

    def _build_receipt(self, issue: _Issue) -> Receipt:
        return Receipt(issue.key, self._site_url and f"{self._site_url}/browse/{issue.key}")


def _rank_resolution(name: str) -> int:
    """Lower is preferred. A resolution such as "Duplicate" also closes a ticket, but is misleading."""
    name = name.casefold()
    return (
        _PREFERRED_RESOLUTIONS.index(name) if name in _PREFERRED_RESOLUTIONS else len(_PREFERRED_RESOLUTIONS)
    )
