"""Rejects commands on a dry-run replica while an active replica would execute them."""

from litestar.types import Scope

from burnwarden.domain.errors import RejectedError
from burnwarden.workflows.incidents.context_provider import DecisionContextProvider

# The last path segments of commands that cannot change the cluster. Any other command is rejected.
_HARMLESS_COMMANDS = ("pause", "acknowledge", "comment", "reload", "logout")


def reject_command_on_standby(scope: Scope) -> None:
    if (
        scope.get("method") in ("GET", "HEAD", "OPTIONS")
        or scope["path"].rpartition("/")[2] in _HARMLESS_COMMANDS
    ):
        return
    context_provider: DecisionContextProvider | None = scope["litestar_app"].state.get("context_provider")
    if context_provider is not None and context_provider.is_standby:
        raise RejectedError(
            "this replica has `dry_run: true`, but shares its database with an active replica, "
            "which would execute the command. Send the command to the active replica"
        )
