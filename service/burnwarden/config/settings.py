"""The configuration file. Every key is optional."""

from pathlib import Path
from typing import Annotated, Literal, override

from msgspec import Meta, field

from burnwarden.config.access import DEFAULT_LISTEN, Token, build_local_url, get_default_state_dir
from burnwarden.config.backends import KubernetesSettings, SlurmSettings
from burnwarden.config.budgets import BudgetSettings
from burnwarden.config.destinations import DestinationSettings
from burnwarden.config.drills import DrillSettings
from burnwarden.config.jobs import JobSettings, ScorecardSettings
from burnwarden.config.monitoring import AlertmanagerSettings, PrometheusSettings
from burnwarden.config.oidc import OidcSettings
from burnwarden.config.retention import RetentionSettings
from burnwarden.config.secret import Secret
from burnwarden.config.slos import SloSettings
from burnwarden.config.tasks import TaskSettings
from burnwarden.domain.policy import Policy
from burnwarden.domain.repairs.tasks import TaskDefinition
from burnwarden.domain.runbooks.model import StrictStruct
from burnwarden.domain.severities import Severities
from burnwarden.domain.units import HOUR, MINUTE, Duration


class RunbookSettings(StrictStruct, frozen=True, kw_only=True):
    dir: Path | None = None
    """A directory of your own `*.md` runbooks, with its subdirectories. A file with a bundled runbook's name
    replaces that runbook."""
    bundled: bool = True
    """Whether the bundled runbooks are loaded."""
    reload_every: Duration = Duration(10)
    """How often the configuration, secrets, runbooks, SLOs and drills are checked for changes."""


class OutboxSettings(StrictStruct, frozen=True, kw_only=True):
    lease: Duration = Duration(30)
    """How long a replica owns an action before another replica may take it over."""
    first_retry: Duration = Duration(1)
    """The delay after an action's first failure. It grows with each further failure."""
    longest_retry: Duration = Duration(MINUTE)
    """The maximum delay. It is also at most 10s for a page and 30s for other deliveries, unless the
    destination sends a longer `Retry-After`."""
    escalate_after: Duration = Duration(5 * MINUTE)
    """An action that has failed for this long is escalated, and is still retried."""
    give_up_after: Duration = Duration(6 * HOUR)
    """An action that has failed for this long becomes `failed`. Pages, tickets and resolutions are retried
    until they arrive."""


class Settings(Policy, frozen=True, kw_only=True):
    listen: str = DEFAULT_LISTEN
    """The address that serves plain HTTP. `:9810` is every IPv4 address, and `'[::]:9810'` is every
    address."""
    external_url: str = ""
    """The base of the links in pages and tickets, and of tasks' callback URLs. By default, it is derived from
    `listen`."""
    state_dir: Path = field(default_factory=get_default_state_dir)
    """The directory of the SQLite database and the generated tokens. By default, it is the user's data
    directory, such as `~/.local/share/burnwarden`."""
    database_url: Secret | None = None
    """`postgresql://USER:PASSWORD@HOST/DATABASE` or `sqlite:///PATH`. By default, the database is
    `burnwarden.db` in `state_dir`."""
    database_pool_size: Annotated[int, Meta(ge=6, le=1000)] = 20
    """The maximum number of PostgreSQL connections of one replica."""
    tokens: tuple[Token, ...] = ()
    """The API tokens. If there are none, `admin-token` and `webhook-token` are generated in `state_dir`.
    Those stop working once any token is listed."""
    oidc: OidcSettings | None = None
    """Single sign-on with an OpenID Connect provider."""
    kubernetes: KubernetesSettings | None = None
    """The Kubernetes cluster to act on. Set either `kubeconfig` or `in_cluster`."""
    slurm: SlurmSettings | None = None
    """The Slurm cluster to act on, instead of `kubernetes`."""
    prometheus: PrometheusSettings | None = None
    """The source of health readings and SLO data. Without it, budgets are `unknown` and an operator must
    approve each release."""
    alertmanager: AlertmanagerSettings | None = None
    """The Alertmanager to reconcile alerts with. Without it, a lost webhook is not recovered."""
    destinations: tuple[DestinationSettings, ...] = ()
    """The pagers, ticket trackers and chat channels."""
    tasks: tuple[TaskSettings, ...] = ()
    """The operations that Burnwarden can run on a node, such as a reboot or a load test."""
    runbooks: RunbookSettings = field(default_factory=RunbookSettings)
    """Where runbooks are loaded from."""
    severities: Severities = field(default_factory=Severities)
    """How an alert that matches no runbook is handled, by its `severity` label. A value that is not listed
    keeps its default handling."""
    outbox: OutboxSettings = field(default_factory=OutboxSettings)
    """How failed actions are retried."""
    slos: SloSettings = field(default_factory=SloSettings)
    """Where SLOs are loaded from, and how their Prometheus rules are generated."""
    budgets: BudgetSettings = field(default_factory=BudgetSettings)
    """How error budgets are evaluated, and when they freeze a scope."""
    drills: DrillSettings = field(default_factory=DrillSettings)
    """Where drills are loaded from, when they run, and where their notifications go."""
    jobs: JobSettings = field(default_factory=JobSettings)
    """How job outcomes are recorded and attributed."""
    scorecard: ScorecardSettings = field(default_factory=ScorecardSettings)
    """The inputs of the scorecard's forecasts and of its facility layer."""
    retention: RetentionSettings = field(default_factory=RetentionSettings)
    """How long records are kept."""
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    """Logs go to standard error, as JSON lines unless that is a terminal."""

    @override
    def build_task_definitions(self) -> dict[str, TaskDefinition]:
        return {task.name: task.definition for task in self.tasks}

    @property
    def public_url(self) -> str:
        """The base URL for links to this service."""
        return self.external_url.rstrip("/") or build_local_url(self.listen)
