"""PagerDuty's Events API, a Slack incoming webhook, and a receiver of signed webhooks."""

import hashlib
import hmac
import json
import time
import uuid
from dataclasses import dataclass

from tests.support.fakes.server import Fake, Reply, count_utf16_units, require_condition


@dataclass
class Page:
    key: str
    event: dict  # the trigger that opened it
    at: float
    open: bool = True
    triggers: int = 1

    @property
    def title(self):
        return self.event["payload"]["summary"]

    @property
    def severity(self):
        return self.event["payload"]["severity"]

    @property
    def text(self):
        """The text that the on-call engineer can read."""
        return json.dumps([self.event["payload"], self.event.get("links")], ensure_ascii=False)


class FakePagerDuty(Fake):
    """A trigger merges into the open page with its dedup key, or else adds a new entry to `pages`."""

    routing_key = "R0UT1NGKEY0123456789abcdefSECRET"

    def __init__(self, name="oncall"):
        super().__init__(name)
        self.pages = []

    @property
    def open_pages(self):
        return [page for page in self.pages if page.open]

    def get_settings(self):
        return {"type": "pagerduty", "url": self.url, "routing_key": self.routing_key}

    def build_error_body(self, rejection):
        return {"status": "invalid event", "message": "Event object is invalid", "errors": [str(rejection)]}

    def handle_request(self, request):
        require_condition((request.method, request.path) == ("POST", "/v2/enqueue"), "no such path", 404)
        require_condition(len(request.body) <= 512_000, "the event is over 512 KB")
        if not self.is_within_limit(120, 60):
            return Reply(429, "Requests for this service are arriving too quickly.")
        event = request.json
        require_condition(
            event["routing_key"] == self.routing_key, f"invalid routing key {event['routing_key']}"
        )
        action = event["event_action"]
        require_condition(action in ("trigger", "acknowledge", "resolve"), "event_action is invalid")
        key = event.get("dedup_key") or (uuid.uuid4().hex if action == "trigger" else "")
        require_condition(0 < len(key) <= 255, "dedup_key is missing or too long")
        page = next((page for page in self.open_pages if page.key == key), None)
        if action == "trigger":
            _check_trigger(event)
            if page:
                page.triggers += 1
            else:
                self.pages.append(Page(key, event, request.at))
        elif action == "resolve" and page:
            page.open = False
        return Reply(202, {"status": "success", "message": "Event processed", "dedup_key": key})


def _check_trigger(event):
    payload = event["payload"]
    require_condition(
        payload["summary"].strip() and count_utf16_units(payload["summary"]) <= 1024,
        "summary is blank or too long",
    )
    require_condition(payload["source"].strip(), "source is blank")
    require_condition(payload["severity"] in ("critical", "error", "warning", "info"), "severity is invalid")
    for url in [link["href"] for link in event.get("links", ())] + [event.get("client_url", "https://")]:
        require_condition(url.startswith(("http://", "https://")), "a link is not a URL")


class FakeSlack(Fake):
    """`messages` contains the accepted request bodies, and `texts` their displayed text."""

    path = "/services/T0000/B0000/SlackUrlSECRET"

    def __init__(self, name="chat"):
        super().__init__(name)
        self.messages = []

    @property
    def texts(self):
        return ["\n".join(_extract_texts(message)) for message in self.messages]

    def get_settings(self):
        return {"type": "slack", "url": self.url + self.path}

    def handle_request(self, request):
        require_condition((request.method, request.path) == ("POST", self.path), "no_service", 404)
        if not self.is_within_limit(1, 0.8):
            return Reply(429, "rate_limited", {"Retry-After": 1})
        message = request.json
        require_condition(message.get("text") or message.get("blocks"), "no_text")
        require_condition(count_utf16_units(message.get("text", "")) <= 40_000, "msg_too_long")
        require_condition(len(message.get("blocks", ())) <= 50, "invalid_blocks")
        for block in message.get("blocks", ()):
            _check_rich_text(block)
        self.messages.append(message)
        return Reply(200, "ok")


def _check_rich_text(block):
    """Accept only the block types that Burnwarden sends."""
    require_condition(block["type"] == "rich_text" and block["elements"], "invalid_blocks")
    for section in block["elements"]:
        require_condition(
            section["type"] in ("rich_text_section", "rich_text_preformatted"), "invalid_blocks"
        )
        require_condition(section["elements"], "invalid_blocks")
        for element in section["elements"]:
            required_keys = {"text": {"text"}, "link": {"url", "text"}, "emoji": {"name"}}[element["type"]]
            require_condition(element.keys() - {"type", "style"} == required_keys, "invalid_blocks")
            require_condition(all(element[key] for key in required_keys), "invalid_blocks")
            require_condition(
                element.get("style", {}).keys() <= {"bold", "italic", "strike", "code"}, "invalid_blocks"
            )


def _extract_texts(message):
    sections = [section for block in message.get("blocks", ()) for section in block["elements"]]
    texts = ["".join(element.get("text", "") for element in section["elements"]) for section in sections]
    return texts or [message["text"]]


class FakeWebhook(Fake):
    """`events` contains the correctly signed bodies, deduplicated by idempotency key."""

    path = "/hooks/WebhookUrlSECRET"
    secret = "WebhookSigningSECRET"

    def __init__(self, name="hook"):
        super().__init__(name)
        self.events = []
        self._seen = set()

    def get_settings(self):
        return {"type": "webhook", "url": self.url + self.path, "secret": self.secret}

    def handle_request(self, request):
        require_condition(
            (request.method, request.path) == ("POST", self.path), f"nothing at {request.path}", 404
        )
        require_condition(len(request.body) <= 2**20, "the body is over 1 MiB", 413)
        timestamp = request.headers.get("X-Burnwarden-Timestamp", "0")
        digest = hmac.new(self.secret.encode(), f"{timestamp}.".encode() + request.body, hashlib.sha256)
        require_condition(
            request.headers["X-Burnwarden-Signature"] == f"sha256={digest.hexdigest()}", "bad signature", 401
        )
        require_condition(abs(time.time() - int(timestamp)) < 300, "stale timestamp", 401)
        key = request.headers["Idempotency-Key"]
        require_condition(key, "no idempotency key")
        if key not in self._seen:
            self._seen.add(key)
            self.events.append(request.json)
        return Reply(204)
