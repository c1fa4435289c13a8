"""The fields that the console's forms submit."""

from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from burnwarden.domain.errors import InvalidError


class Form(Struct):
    reason: Annotated[str, Meta(max_length=4000)] = ""
    ask: Annotated[str, Meta(max_length=300)] = ""
    version: Annotated[str, Meta(max_length=32)] = ""  # of the request or state that the page showed
    drain: Literal["", "wait", "evict"] = ""
    task: Annotated[str, Meta(max_length=253)] = ""
    scope: Annotated[str, Meta(max_length=253)] = ""
    change: Annotated[str, Meta(max_length=1000)] = ""  # the only change that an exception allows
    duration: Annotated[str, Meta(max_length=100)] = field(default="", name="lasts")
    slo: Annotated[str, Meta(max_length=253)] = ""  # the budget page that submitted the form
    # For an aggregate incident: the member ids that the page listed, and the count of unlisted members.
    listed: Annotated[str, Meta(max_length=4000)] = ""
    listed_versions: Annotated[str, Meta(max_length=4000)] = ""  # in the order of `listed`
    unlisted: Annotated[int, Meta(ge=0)] = 0

    def __post_init__(self) -> None:
        self.reason = self.reason.replace("\r\n", "\n").strip()

    def get_member_versions(self) -> dict[int, str]:
        pairs = zip(self.listed.split(), self.listed_versions.split(), strict=False)
        return {int(incident_id): version for incident_id, version in pairs if incident_id.isdecimal()}

    def require_reason(self) -> str:
        if not self.reason:
            raise InvalidError("a reason is required")
        return self.reason
