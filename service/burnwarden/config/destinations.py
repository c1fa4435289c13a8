"""Settings for the destinations of pages, tickets and chat messages."""

import hashlib
import re
from typing import Annotated, Literal
from urllib.parse import urlsplit

from msgspec import Meta, field

from burnwarden.config.monitoring import Access, Transport, check_token, check_url
from burnwarden.config.secret import Secret
from burnwarden.domain.notifications.model import Channel, Receipt, Severity
from burnwarden.domain.policy import Route
from burnwarden.domain.units import HOUR, MINUTE, Duration

Text = Annotated[str, Meta(min_length=1)]


class CommonSettings(Transport, frozen=True, kw_only=True, tag_field="type"):
    name: Text
    """The name that timelines and a step's `to` use."""
    handles: tuple[Channel, ...] = ("page", "ticket", "notify")
    """The kinds of notification that it receives. With `[]`, it receives only those that name it."""
    owners: tuple[str, ...] = ()
    """Reserves it for alerts, runbooks and SLOs with one of these owners."""
    timeout: Duration = Duration(10)

    @property
    def type(self) -> str:
        return str(self.__struct_config__.tag)

    @property
    def route(self) -> Route:
        return Route(
            name=self.name,
            handles=self.handles,
            owners=self.owners,
            # Alertmanager groups alerts itself, and needs each alert's labels to route it.
            aggregates_storms=self.type != "alertmanager",
            deduplicates_messages=self.type == "slack",
        )

    @property
    def endpoint(self) -> tuple[str, ...]:
        """The values that determine where notifications arrive. May contain secrets."""
        raise NotImplementedError

    @property
    def endpoint_hash(self) -> str:
        """Identifies the destination across a rename. Truncated, so that it cannot reveal a secret."""
        parts = (self.type, *(part.rstrip("/") for part in self.endpoint))
        return hashlib.sha256("\n".join(parts).encode()).hexdigest()[:10]

    def could_have_issued(self, receipt: Receipt) -> bool:
        return receipt.ref.startswith("burnwarden-")


class PagerDutySettings(CommonSettings, frozen=True, kw_only=True, tag="pagerduty"):
    handles: tuple[Channel, ...] = ("page",)
    url: str = "https://events.pagerduty.com"
    """In the EU, use `https://events.eu.pagerduty.com`."""
    routing_key: Secret
    """The integration key of an Events API v2 integration."""
    webhook_secret: Secret | None = None
    """The signing secrets of v3 webhook subscriptions, separated by commas or whitespace."""

    def __post_init__(self) -> None:
        super().__post_init__()
        check_url("url", self.url)
        check_token("routing_key", self.routing_key)

    @property
    def webhook_secrets(self) -> list[str]:
        return self.webhook_secret.get_value().replace(",", " ").split() if self.webhook_secret else []

    @property
    def endpoint(self) -> tuple[str, ...]:
        return self.url, self.routing_key.get_value()


class TrackerSettings(CommonSettings, frozen=True, kw_only=True):
    handles: tuple[Channel, ...] = ("ticket",)
    token: Secret
    """A token that may create, comment on and close issues."""
    labels: tuple[Text, ...] = ()
    """Added to every ticket, in addition to Burnwarden's own labels."""
    settle: Duration = Duration(2 * MINUTE)
    """The maximum delay until a write appears in search results."""

    def __post_init__(self) -> None:
        super().__post_init__()
        check_token("token", self.token)


class JiraSettings(TrackerSettings, frozen=True, kw_only=True, tag="jira"):
    url: str
    """The address of the Jira site."""
    project: Text
    """The project's key."""
    email: str = ""
    """The account of `token`. Jira Cloud requires it."""
    edition: Literal["cloud", "datacenter"] | None = None
    """By default, it is `cloud` if `email` is set. `datacenter` with `email` sends a user name and a
    password."""
    issue_type: Text = "Task"
    """The type of each ticket."""
    priorities: dict[Severity, Text] = field(default_factory=dict)
    """Jira priorities by severity, such as `{critical: Highest, info: Lowest}`. Drills use that of `info`."""
    fields: dict[str, object] = field(default_factory=dict)
    """Other fields in the Jira API's format, such as `{components: [{name: GPU}]}`."""
    done: str = ""
    """The transition or status that closes a ticket. By default, it is one in the Done category, with "Done"
    before "Won't Do"."""

    def __post_init__(self) -> None:
        super().__post_init__()
        check_url("url", self.url)
        if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", self.project):
            raise ValueError("project must be the project's key, such as OPS")
        if any(len(label) > 255 or re.search(r"\s", label) for label in self.labels):
            raise ValueError("a Jira label has no spaces and at most 255 characters")
        if (urlsplit(self.url).hostname or "").endswith(".atlassian.net") and not self.email:
            raise ValueError("Jira Cloud needs email, the address of the account that the token belongs to")

    @property
    def cloud(self) -> bool:
        return self.edition == "cloud" if self.edition else bool(self.email)

    @property
    def endpoint(self) -> tuple[str, ...]:
        return self.url, self.project.upper()

    def could_have_issued(self, receipt: Receipt) -> bool:
        return receipt.ref.startswith(f"{self.project.upper()}-")


class GitHubSettings(TrackerSettings, frozen=True, kw_only=True, tag="github"):
    url: str = "https://api.github.com"
    """For Enterprise Server, use `https://HOST/api/v3`."""
    repository: str
    """The repository, as `owner/name`."""
    assignees: tuple[Text, ...] = ()
    """If GitHub rejects one, the issue is opened with none and says so. Drills have none."""
    settle: Duration = Duration(MINUTE)

    def __post_init__(self) -> None:
        super().__post_init__()
        check_url("url", self.url)
        if not re.fullmatch(r"[\w-]+/[\w.-]*[\w-][\w.-]*", self.repository, re.ASCII):
            raise ValueError("repository must be written as owner/name")
        if any(len(label) > 50 for label in self.labels):
            raise ValueError("a GitHub label has at most 50 characters")

    @property
    def endpoint(self) -> tuple[str, ...]:
        return self.url, self.repository.lower()

    def could_have_issued(self, receipt: Receipt) -> bool:
        return f"/{self.repository.lower()}/issues/" in receipt.url.lower()


class SlackSettings(CommonSettings, frozen=True, kw_only=True, tag="slack"):
    url: Secret
    """The URL of an incoming webhook."""

    def __post_init__(self) -> None:
        super().__post_init__()
        check_url("url", self.url)

    @property
    def endpoint(self) -> tuple[str, ...]:
        return (self.url.get_value(),)


class WebhookSettings(CommonSettings, frozen=True, kw_only=True, tag="webhook"):
    url: Secret
    """The URL that receives each notification as a JSON `POST`."""
    secret: Secret | None = None
    """The key that signs each request."""
    bearer_token: Secret | None = None
    """Sent in the `Authorization` header."""

    def __post_init__(self) -> None:
        super().__post_init__()
        check_url("url", self.url)
        if self.secret and not self.secret.get_value():
            raise ValueError("secret is empty")
        if self.bearer_token:
            check_token("bearer_token", self.bearer_token)

    @property
    def endpoint(self) -> tuple[str, ...]:
        return (self.url.get_value(),)


class AlertmanagerDestinationSettings(CommonSettings, frozen=True, kw_only=True, tag="alertmanager"):
    handles: tuple[Channel, ...] = ("page",)
    urls: tuple[str, ...]
    """The address of every peer. A delivery succeeds when one peer accepts it."""
    resend_every: Duration = Duration(15)
    """How often open pages are posted again, which restores them on a restarted peer."""
    bearer_token: Secret | None = None
    """Sent in the `Authorization` header."""
    username: str = ""
    """The user for basic authentication, instead of `bearer_token`."""
    password: Secret | None = None
    """The password of `username`."""
    tenant: str = ""
    """Sent as `X-Scope-OrgID`."""

    def __post_init__(self) -> None:
        self.build_access()  # validates the transport and the credentials
        if not self.urls:
            raise ValueError("urls must name at least one Alertmanager")
        for url in self.urls:
            check_url("an entry of urls", url)
        if not 0 < self.resend_every <= HOUR:
            raise ValueError("resend_every must be more than 0s and at most 1h")

    @property
    def endpoint(self) -> tuple[str, ...]:
        return self.tenant, *sorted(self.urls)

    def could_have_issued(self, receipt: Receipt) -> bool:
        return False  # format 1 predates this type

    def build_access(self) -> Access:
        return Access(
            ca_file=self.ca_file,
            cert_file=self.cert_file,
            key_file=self.key_file,
            timeout=self.timeout,
            bearer_token=self.bearer_token,
            username=self.username,
            password=self.password,
            tenant=self.tenant,
        )


DestinationSettings = (
    AlertmanagerDestinationSettings
    | PagerDutySettings
    | JiraSettings
    | GitHubSettings
    | SlackSettings
    | WebhookSettings
)
