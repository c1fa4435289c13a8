"""The types that routes share: injected objects, bounded parameters, bodies and pages."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import Annotated, TypeVar, overload

from litestar.di import NamedDependency
from litestar.params import KwargDefinition, PathParameter, QueryParameter, SkipValidation
from msgspec import Meta, Struct

from burnwarden.domain.errors import InvalidError
from burnwarden.domain.incidents.events import BaseCommand
from burnwarden.domain.units import Duration, to_datetime

DEFAULT_LIMIT = 100
MAX_ID = 2**63 - 1

# The parameter's name selects one of the dependencies of `create_api`, `caller`, or `actor` (its name).
# Litestar does not resolve a `type` statement when it looks for dependency markers.
_Dependency = TypeVar("_Dependency")
Injected = NamedDependency[SkipValidation[_Dependency]]

Id = Annotated[int, PathParameter(ge=1, le=MAX_ID)]
IdFilter = Annotated[int | None, QueryParameter(ge=1, le=MAX_ID)]
Limit = Annotated[int, QueryParameter(ge=1, le=1000, description="The maximum number of items.")]
Cursor = Annotated[str | None, QueryParameter(description="The `next` value of the previous page.")]

Reason = Annotated[str, Meta(min_length=1, max_length=4000, pattern=r"\S")]
Name = Annotated[str, Meta(min_length=1, max_length=253)]


class RequestBody(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A request body that rejects unknown keys, so that a misspelt key is an error."""


class Remark(RequestBody, frozen=True, kw_only=True):
    reason: Annotated[str, Meta(max_length=4000, description="The reason to record.")] = ""


Version = Annotated[
    str,
    Meta(
        max_length=32,
        description="The expected `version`. If it has changed, the response is 409 and nothing is done.",
    ),
]


class VersionedRemark(Remark, frozen=True, kw_only=True):
    version: Version = ""


def get_version(data: VersionedRemark | None) -> str:
    return data.version if data else ""


def get_reason(body: Remark | None) -> str:
    return body.reason.strip() if body else ""


def build_command[T: BaseCommand](command_type: type[T], actor: str, data: VersionedRemark | None) -> T:
    return command_type(by=actor, reason=get_reason(data), version=get_version(data))


class Page[T](Struct):
    items: list[T]
    total: int
    next: str | None = None


def name_schema(name: str) -> KwargDefinition:
    """Set the OpenAPI name of a generic type, which Litestar would derive from module paths."""
    return KwargDefinition(schema_component_key=name)


def build_page[T](rows: Sequence[T], total: int, limit: int, get_cursor: Callable[[T], object]) -> Page[T]:
    """Build a page from a query for `limit + 1` rows. The extra row shows that there is a next page."""
    return Page(list(rows[:limit]), total, str(get_cursor(rows[limit - 1])) if len(rows) > limit else None)


def paginate_items[T](items: Sequence[T], limit: int, cursor: str | None) -> Page[T]:
    """Return one page of an in-memory list."""
    start = parse_id_cursor(cursor) or 0
    end = start + limit
    return Page(list(items[start:end]), len(items), str(end) if end < len(items) else None)


def parse_id_cursor(cursor: str | None) -> int | None:
    if not cursor:
        return None
    if not (cursor.isascii() and cursor.isdecimal() and len(cursor) <= 18):
        raise InvalidError("cursor: this is not the `next` value of any page")
    return int(cursor)


@overload
def to_optional_datetime(timestamp: float) -> datetime: ...
@overload
def to_optional_datetime(timestamp: float | None) -> datetime | None: ...
def to_optional_datetime(timestamp: float | None) -> datetime | None:
    return None if timestamp is None else to_datetime(timestamp)


@overload
def to_timestamp(time: datetime) -> float: ...
@overload
def to_timestamp(time: datetime | None) -> float | None: ...
def to_timestamp(time: datetime | None) -> float | None:
    """Convert `time` to Unix seconds. A time with no zone is UTC."""
    if time is None:
        return None
    if not 1970 <= time.year <= 3000:
        raise InvalidError(f"{time.isoformat()} is not between the years 1970 and 3000")
    return (time if time.tzinfo else time.replace(tzinfo=UTC)).timestamp()


def parse_duration(text: str) -> Duration:
    try:
        return Duration.parse(text)
    except ValueError as error:
        raise InvalidError(str(error)) from None
