"""The errors of calls to external systems. Messages appear in timelines, so they must contain no secret."""


class ConnectorError(Exception):
    pass


class TemporaryError(ConnectorError):
    """A retry may succeed."""

    def __init__(self, message: str, *, retry_after: float | None = None, unknown: bool = False) -> None:
        super().__init__(message)
        self.retry_after = retry_after
        self.unknown = unknown  # the request may have taken effect


class PermanentError(ConnectorError):
    """Rejected. The same request will be rejected again until an operator changes something."""

    def __init__(self, message: str, *, status_code: int | None = None) -> None:
        super().__init__(message)
        self.status_code = status_code


class ConflictError(TemporaryError):
    """The node has changed since it was read. The caller must read it again and repeat its decision."""
