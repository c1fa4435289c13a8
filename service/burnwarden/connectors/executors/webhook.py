"""Starts a task with a signed request, at most once. The receiver posts the result to the callback URL."""

import msgspec

from burnwarden.config.tasks import WebhookTaskSettings
from burnwarden.connectors.destinations.rate_limit import list_url_secrets
from burnwarden.connectors.errors import PermanentError, TemporaryError
from burnwarden.connectors.executors.base import reject_expired_request
from burnwarden.connectors.http import Endpoint
from burnwarden.connectors.signatures import build_signed_headers
from burnwarden.domain.repairs.tasks import TaskRequest
from burnwarden.domain.units import to_datetime


class WebhookExecutor:
    def __init__(self, settings: WebhookTaskSettings) -> None:
        url, token = settings.url.get_value(), settings.bearer_token
        self._secret = settings.secret.get_value() if settings.secret else ""
        self._endpoint = Endpoint(
            f"the webhook of task {settings.name}",
            url,
            settings.build_transport(),
            headers={"Authorization": f"Bearer {token.get_value()}"} if token else None,
            secrets=[self._secret, *list_url_secrets(url)],
        )

    async def start_task(self, request: TaskRequest) -> None:
        reject_expired_request(request)
        body = _encode_body(request)
        try:
            await self._endpoint.send(
                "POST", content=body, headers=build_signed_headers(body, request.id, self._secret)
            )
        except (PermanentError, TemporaryError) as error:
            if request.credential:  # an error response can quote the request's body
                error.args = (str(error).replace(request.credential, "<secret>"),)
            raise

    async def is_task_started(self, request: TaskRequest) -> bool:
        """A webhook cannot be searched, so a request with a lost reply counts as accepted."""
        return True

    async def wait_for_result(self, request: TaskRequest) -> None:
        return None

    async def clean_up_task(self, request: TaskRequest) -> None:
        """Do nothing: the receiver must not begin after the `deadline` in the request."""

    async def close(self) -> None:
        await self._endpoint.close()


def _encode_body(request: TaskRequest) -> bytes:
    """List each field explicitly, so that a change to `TaskRequest` cannot change the payload."""
    return msgspec.json.encode(
        {
            "version": 1,
            "id": request.id,
            "task": request.task,
            "node": request.node,
            "incident": request.incident,
            "callback_url": request.callback_url,
            "callback_token": request.credential,
            "deadline": to_datetime(int(request.deadline)),
            "gpu_uuids": request.gpu_uuids,
            "gpu_count": request.gpu_count,
            "boot_id": request.boot_id,
        }
    )
