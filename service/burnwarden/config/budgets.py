"""Settings for budget synchronization, thresholds, prices and the admission policy."""

from typing import Annotated

from msgspec import Meta, field

from burnwarden.domain.budgets.freezes import LABEL_VALUE, is_drill_scope
from burnwarden.domain.budgets.status import Thresholds
from burnwarden.domain.runbooks.model import StrictStruct
from burnwarden.domain.units import DAY, MINUTE, Duration

Price = Annotated[float, Meta(ge=0, le=1e9)]


class AdmissionSettings(StrictStruct, frozen=True, kw_only=True):
    """The ConfigMap that the admission policy reads."""

    enabled: bool = True
    """Whether freezes are published for the admission policy on Kubernetes."""
    namespace: Annotated[str, Meta(pattern=r"^[a-z0-9][-a-z0-9]*$")] = "burnwarden"
    """The ConfigMap's namespace. It must match the policy's binding."""
    config_map: Annotated[str, Meta(pattern=r"^[a-z0-9][-a-z0-9.]*$")] = "burnwarden-freezes"
    """The ConfigMap's name. It must match the policy's binding."""


class BudgetSettings(Thresholds, frozen=True, kw_only=True):
    sync_every: Duration = Duration(MINUTE)
    """How often the ledger is updated from Prometheus."""
    delay: Duration = Duration(30)
    """The time allowed for the newest samples to be ingested. Raise it behind remote write."""
    scopes: tuple[str, ...] = ()
    """Scopes in addition to those that SLOs and runbooks name."""
    max_groups: Annotated[int, Meta(ge=1, le=1000)] = 100
    """The maximum number of groups of one SLO within its window."""
    longest_waiver: Duration = Duration(7 * DAY)
    """The maximum duration of an exception or a thaw, and how far ahead an exclusion may end."""
    trust_cache_for: Duration = Duration(30)
    """How long a replica answers deploy gates without reaching its database."""
    gpu_hour_price: Price | None = None
    """The price of a GPU-hour in a pool that `pool_prices` does not list."""
    pool_prices: dict[str, Price] = field(default_factory=dict)
    """The price of a GPU-hour, by pool."""
    currency: str = "USD"
    """The currency of the prices."""
    admission: AdmissionSettings = field(default_factory=AdmissionSettings)
    """The ConfigMap that the admission policy reads."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if min(self.sync_every, self.trust_cache_for, self.longest_waiver) < 1:
            raise ValueError("`sync_every`, `trust_cache_for` and `longest_waiver` must be at least 1s")
        if self.stale_after <= self.sync_every + self.delay:
            raise ValueError("`stale_after` must be longer than `sync_every` and `delay` together")
        for scope in self.scopes:
            if not LABEL_VALUE.fullmatch(scope):
                raise ValueError(f"scope {scope!r} must be up to 63 letters, digits, dots and dashes")
            if is_drill_scope(scope):
                raise ValueError(f"scope {scope!r} has a name that is reserved for drills")
