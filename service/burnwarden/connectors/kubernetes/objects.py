"""The parts that all Kubernetes objects share. Fields that are not declared are never decoded."""

from datetime import datetime

from msgspec import Struct

TASK_LABEL = "burnwarden/task"  # on the objects and pods of Burnwarden's own tasks


class ApiStruct(Struct, frozen=True, rename="camel", gc=False):
    pass


class Owner(ApiStruct, frozen=True):
    api_version: str
    kind: str
    name: str
    uid: str = ""
    controller: bool = False


class Metadata(ApiStruct, frozen=True):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    owner_references: tuple[Owner, ...] = ()
    finalizers: tuple[str, ...] = ()
    creation_timestamp: datetime | None = None
    deletion_timestamp: datetime | None = None

    @property
    def controller(self) -> Owner | None:
        return next((owner for owner in self.owner_references if owner.controller), None)


class Object(ApiStruct, frozen=True):
    metadata: Metadata


class Cause(ApiStruct, frozen=True):
    reason: str = ""
    message: str = ""


class Details(ApiStruct, frozen=True):
    causes: tuple[Cause, ...] = ()
    retry_after_seconds: int | None = None


class Status(ApiStruct, frozen=True):
    """The API server's description of a failed request."""

    code: int = 0
    message: str = ""
    details: Details = Details()
