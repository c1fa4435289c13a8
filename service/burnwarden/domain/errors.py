"""The errors for failed requests. Their messages are shown to the caller."""


class NotFoundError(Exception):
    pass


class InvalidError(Exception):
    """The request is invalid regardless of the current state."""


class RejectedError(Exception):
    """The request conflicts with the current state."""


class ForbiddenError(RejectedError):
    """The caller's role does not permit the request."""


class UnavailableError(Exception):
    """A temporary failure. The request can be retried."""

    by_content = False  # True if the database is reachable and rejected the request's values
