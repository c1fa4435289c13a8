"""Jira, in both editions, and GitHub Issues."""

import json
import re
import time
from base64 import b64encode
from dataclasses import dataclass, field

from tests.support.fakes.server import Fake, Reply, count_utf16_units, require_condition


@dataclass
class Ticket:
    ref: str
    title: str
    text: str  # the body; ADF is given as its plain text
    labels: list
    fields: dict  # as they were sent
    at: float = field(default_factory=time.time)
    open: bool = True
    closed_as: str = ""
    comments: list = field(default_factory=list)


class FakeTracker(Fake):
    """Searches and lists omit the `tickets` created in the last `lag` seconds."""

    token = "TrackerTokenSECRET"

    def __init__(self, name):
        super().__init__(name)
        self.tickets = []
        self.lag = 0

    @property
    def open_tickets(self):
        return [ticket for ticket in self.tickets if ticket.open]

    @staticmethod
    def is_create_request(request):
        """A predicate for `inject_failure(..., when=tracker.is_create_request)`."""
        return request.method == "POST" and request.path.endswith(("/issue", "/issues"))

    def _list_indexed_tickets(self):
        return [ticket for ticket in self.tickets if ticket.at <= time.time() - self.lag]

    def _get_ticket(self, ref):
        ticket = next((ticket for ticket in self.tickets if ticket.ref == ref), None)
        require_condition(ticket, "Issue does not exist or you do not have permission to see it.", 404)
        return ticket


class FakeJira(FakeTracker):
    """The workflow requires a resolution, and lists the "Won't Do" transition before "Done"."""

    email = "burnwarden@example.com"
    page = 2  # Jira may return fewer results than requested

    def __init__(self, name="tickets", *, cloud=True):
        super().__init__(name)
        self.cloud = cloud
        self.gateway = ""  # the path under which Atlassian's gateway serves the API, for tokens with scopes
        self.transitions = {
            "11": ("In Progress", "indeterminate"),
            "21": ("Won't Do", "done"),
            "31": ("Done", "done"),
        }

    def get_settings(self):
        common = {"type": "jira", "url": self.url, "project": "OPS", "token": self.token, "settle": "1s"}
        return common | ({"email": self.email} if self.cloud else {})

    def build_error_body(self, rejection):
        return {"errorMessages": [str(rejection)], "errors": {}}

    def handle_request(self, request):
        basic = "Basic " + b64encode(f"{self.email}:{self.token}".encode()).decode()
        expected_header = basic if self.cloud else f"Bearer {self.token}"
        if self.cloud and request.headers["Authorization"] != expected_header:
            return self._as_anonymous(request)
        require_condition(
            request.headers["Authorization"] == expected_header, "Client must be authenticated.", 401
        )
        root = f"{self.gateway}/rest/api/{3 if self.cloud else 2}/"
        require_condition(request.path.startswith(root), "no such API", 404)
        match request.method, *request.path.removeprefix(root).split("/"):
            case "POST", "issue":
                return self._create(request.json["fields"])
            case "GET", "project", "OPS":
                return Reply(200, {"key": "OPS", "issueTypes": [{"id": "1", "name": "Task"}]})
            case "GET", "serverInfo":
                return Reply(200, {"baseUrl": self.url})
            case "GET", "search":
                require_condition(not self.cloud, "The requested API has been removed.", 410)
                return self._search(request.query)
            case "GET", "search", "jql" if self.cloud:
                return self._search(request.query)
            case "GET", "issue", ref:
                category = "new" if self._get_ticket(ref).open else "done"
                return Reply(200, {"key": ref, "fields": {"status": {"statusCategory": {"key": category}}}})
            case "POST", "issue", ref, "comment":
                self._get_ticket(ref).comments.append(self._parse_rich_text(request.json["body"]))
                return Reply(201, {"id": "1"})
            case "GET", "issue", ref, "comment":
                return Reply(200, {"comments": [{"body": text} for text in self._get_ticket(ref).comments]})
            case "GET", "issue", ref, "transitions":
                return self._list_transitions(
                    self._get_ticket(ref), request.query.get("expand") == "transitions.fields"
                )
            case "POST", "issue", ref, "transitions":
                return self._apply_transition(self._get_ticket(ref), request.json)
        return require_condition(False, "no such path", 404)

    def _as_anonymous(self, request):
        """Jira Cloud treats an invalid or expired token as anonymous, and reports that only in a header."""
        failed = {"X-Seraph-LoginReason": "AUTHENTICATED_FAILED"}
        if request.path.endswith("/search/jql"):
            return Reply(200, {"issues": [], "isLast": True}, failed)
        status = 400 if self.is_create_request(request) else 404
        return Reply(
            status, self.build_error_body("It does not exist, or you do not have permission."), failed
        )

    def _create(self, fields):
        require_condition(fields["project"] == {"key": "OPS"}, "valid project is required")
        require_condition(fields["issuetype"]["name"] in ("Task", "Bug"), "Specify a valid issue type")
        summary, labels = fields["summary"], fields.get("labels", [])
        require_condition(
            summary.strip() and count_utf16_units(summary) <= 255, "Summary must be 1 to 255 characters."
        )
        require_condition(not re.search(r"[\r\n]", summary), "The summary contains newline characters.")
        require_condition(
            all(re.fullmatch(r"\S{1,255}", label) for label in labels), "A label contains spaces."
        )
        ref = f"OPS-{len(self.tickets) + 1}"
        self.tickets.append(
            Ticket(ref, summary, self._parse_rich_text(fields["description"]), labels, fields)
        )
        return Reply(201, {"id": str(10_000 + len(self.tickets)), "key": ref, "self": self.url})

    def _parse_rich_text(self, body):
        if self.cloud:
            require_condition(
                isinstance(body, dict) and body.get("version") == 1, "must be an Atlassian Document"
            )
        size = count_utf16_units(
            json.dumps(body, ensure_ascii=False, separators=(",", ":")) if self.cloud else body
        )
        require_condition(0 < size <= 32_767, "The text is empty or exceeds 32,767 characters.")
        return _parse_adf_text(body, {"doc"}) if self.cloud else body

    def _search(self, query):
        clauses = r'project = "OPS" AND labels = "([\w-]+)" AND statusCategory != Done ORDER BY created ASC'
        match = re.fullmatch(clauses, query["jql"])
        require_condition(match, "Error in the JQL Query")
        tickets = [
            ticket for ticket in self._list_indexed_tickets() if ticket.open and match[1] in ticket.labels
        ]
        start = int(query.get("nextPageToken" if self.cloud else "startAt", 0))
        keyed = "fields" in query or not self.cloud
        issues = [
            {"id": "1"} | ({"key": ticket.ref} if keyed else {}) for ticket in tickets[start:][: self.page]
        ]
        if not self.cloud:
            return Reply(200, {"issues": issues, "startAt": start, "total": len(tickets)})
        last = start + self.page >= len(tickets)
        token = None if last else str(start + self.page)
        return Reply(200, {"issues": issues, "isLast": last, "nextPageToken": token})

    def _list_transitions(self, ticket, with_fields):
        values = [{"id": "2", "name": "Duplicate"}, {"id": "1", "name": "Done"}]
        screen = {"resolution": {"required": True, "allowedValues": values}}
        transitions = [
            {"id": transition_id, "name": name, "to": {"name": name, "statusCategory": {"key": category}}}
            | ({"fields": screen if category == "done" else {}} if with_fields else {})
            for transition_id, (name, category) in self.transitions.items()
        ]
        return Reply(200, {"transitions": transitions if ticket.open else []})

    def _apply_transition(self, ticket, body):
        require_condition(
            ticket.open and body["transition"]["id"] in self.transitions, "The transition is not valid."
        )
        name, category = self.transitions[body["transition"]["id"]]
        if category == "done":
            resolution = body.get("fields", {}).get("resolution")
            require_condition(resolution, "Resolution is required.")
            ticket.open = False
            ticket.closed_as = f"{name}/{ {'1': 'Done', '2': 'Duplicate'}[resolution['id']] }"
        return Reply(204)


_LISTS = {"bulletList", "orderedList"}
_ADF_CHILDREN = {
    "doc": {"paragraph", "heading", "codeBlock", *_LISTS},
    "paragraph": {"text"},
    "heading": {"text"},
    "codeBlock": {"text"},
    "bulletList": {"listItem"},
    "orderedList": {"listItem"},
    "listItem": {"paragraph", "codeBlock", *_LISTS},
}


def _parse_adf_text(node, allowed):
    kind = node["type"]
    require_condition(kind in allowed, f"INVALID_INPUT: {kind} is not allowed here")
    if kind == "text":
        marks = {mark["type"] for mark in node.get("marks", ())}
        require_condition(node["text"], "INVALID_INPUT: empty text")
        require_condition(
            "code" not in marks or marks <= {"code", "link"}, "INVALID_INPUT: code takes no other mark"
        )
        return node["text"]
    children = node["content"]
    require_condition(children, f"INVALID_INPUT: empty {kind}")
    require_condition(kind != "heading" or 1 <= node["attrs"]["level"] <= 6, "INVALID_INPUT: heading level")
    require_condition(
        kind != "listItem" or children[0]["type"] not in _LISTS, "INVALID_INPUT: an item starts with a list"
    )
    separator = "" if _ADF_CHILDREN[kind] == {"text"} else "\n"
    return separator.join(_parse_adf_text(child, _ADF_CHILDREN[kind]) for child in children)


class FakeGitHub(FakeTracker):
    """If `can_label` is false, labels are silently dropped. Lists include pull requests."""

    repository = "fleet/repairs"

    def __init__(self, name="issues"):
        super().__init__(name)
        self.can_label = True
        self.assignable = {"oncall"}

    def get_settings(self):
        return {
            "type": "github",
            "url": self.url,
            "repository": self.repository,
            "token": self.token,
            "settle": "1s",
        }

    def build_error_body(self, rejection):
        return {"message": str(rejection)}

    def handle_request(self, request):
        require_condition(request.headers["User-Agent"], "a User-Agent header is required", 403)
        require_condition(request.headers["Authorization"] == f"Bearer {self.token}", "Bad credentials", 401)
        if request.method != "GET" and not self.is_within_limit(80, 60, lambda item: item.method != "GET"):
            return Reply(403, {"message": "You have exceeded a secondary rate limit."})
        match request.method, *request.path.removeprefix(f"/repos/{self.repository}").split("/")[1:]:
            case ("GET",):
                return Reply(200, {"full_name": self.repository, "has_issues": True, "archived": False})
            case "POST", "issues":
                return self._create(request.json)
            case "GET", "issues":
                return self._list(request.query)
            case "GET", "search", "issues":
                require_condition("is:issue" in request.query["q"], "Query must include 'is:issue'", 422)
                phrase = re.search(r'"(.*)"', request.query["q"])[1]
                tickets = [
                    ticket for ticket in self._list_indexed_tickets() if ticket.open and phrase in ticket.text
                ]
                return Reply(
                    200,
                    {
                        "incomplete_results": False,
                        "items": [self._render_issue(ticket) for ticket in tickets],
                    },
                )
            case "PATCH", "issues", ref:
                ticket, change = self._get_ticket(ref), request.json
                require_condition(
                    change["state_reason"] in ("completed", "not_planned", "duplicate"),
                    "Validation Failed",
                    422,
                )
                ticket.open, ticket.closed_as = change["state"] == "open", change["state_reason"]
                return Reply(200, self._render_issue(ticket))
            case "GET", "issues", ref:
                return Reply(200, self._render_issue(self._get_ticket(ref)))
            case "POST", "issues", ref, "comments":
                require_condition(0 < len(request.json["body"]) <= 65_536, "Validation Failed: body", 422)
                self._get_ticket(ref).comments.append(request.json["body"])
                return Reply(201, {"id": 1})
            case "GET", "issues", ref, "comments":
                return Reply(200, [{"body": text} for text in self._get_ticket(ref).comments[:100]])
        return require_condition(False, "Not Found", 404)

    def _create(self, fields):
        require_condition(
            fields["title"].strip() and len(fields["title"]) <= 256, "Validation Failed: title", 422
        )
        require_condition(len(fields["body"]) <= 65_536, "Validation Failed: body", 422)
        if unknown_assignees := sorted(set(fields.get("assignees", ())) - self.assignable):
            error = {
                "value": unknown_assignees[0],
                "resource": "Issue",
                "field": "assignees",
                "code": "invalid",
            }
            return Reply(422, {"message": "Validation Failed", "errors": [error]})
        labels = fields.get("labels", []) if self.can_label else []
        require_condition(all(len(label) <= 50 for label in labels), "Validation Failed: label", 422)
        self.tickets.append(
            Ticket(str(len(self.tickets) + 1), fields["title"], fields["body"], labels, fields)
        )
        return Reply(201, self._render_issue(self.tickets[-1]))

    def _list(self, query):
        labels = set(filter(None, query.get("labels", "").split(",")))
        tickets = [
            ticket for ticket in self._list_indexed_tickets() if ticket.open and labels <= set(ticket.labels)
        ]
        ordered = tickets if query.get("direction") == "asc" else tickets[::-1]
        size = min(int(query.get("per_page", 30)), 100)
        return Reply(
            200,
            [self._render_issue(item) for item in ordered[(int(query.get("page", 1)) - 1) * size :][:size]],
        )

    def _render_issue(self, ticket):
        return {
            "number": int(ticket.ref),
            "html_url": f"{self.url}/{self.repository}/issues/{ticket.ref}",
            "state": "open" if ticket.open else "closed",
            "body": ticket.text or None,
        } | ({"pull_request": {}} if "pull_request" in ticket.fields else {})
