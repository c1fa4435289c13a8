import pytest

from burnwarden.connectors.errors import PermanentError, TemporaryError
from tests.connectors.executors.task_requests import NODE, build_request
from tests.support.fakes.messages import FakeWebhook


@pytest.fixture
def receiver():
    with FakeWebhook("reboot") as server:
        yield server


@pytest.fixture
def executor(receiver, load_executor):
    return load_executor(receiver.build_config())


async def test_the_request_is_signed_and_has_the_callback(receiver, executor):
    request = build_request(callback_url="https://burnwarden.example/result", credential="one-time")
    await executor.start_task(request)
    [body] = receiver.events
    expected = {"id": request.id, "task": "reboot", "node": NODE, "incident": 7}
    expected |= {"callback_url": request.callback_url, "callback_token": "one-time"}
    assert expected.items() <= body.items()
    assert await executor.wait_for_result(request) is None


@pytest.mark.parametrize(("fault", "unknown"), [("refuse", False), (429, False), ("drop", True), (502, True)])
async def test_only_a_definite_refusal_can_be_repeated(receiver, executor, fault, unknown):
    receiver.inject_failure(fault)
    request = build_request()
    with pytest.raises(TemporaryError) as raised:
        await executor.start_task(request)
    assert raised.value.unknown == unknown
    assert await executor.is_task_started(request)
    assert len(receiver.requests) <= 1


async def test_a_rejection_does_not_reveal_the_credential(receiver, executor):
    receiver.inject_failure(400, body="unknown field in {'callback_token': 'one-time'}")
    request = build_request(credential="one-time")
    with pytest.raises(PermanentError, match="unknown field") as raised:
        await executor.start_task(request)
    assert "one-time" not in f"{raised.value} {request}"


async def test_an_expired_request_is_not_sent(receiver, executor):
    with pytest.raises(PermanentError, match="deadline"):
        await executor.start_task(build_request(deadline=1))
    assert receiver.requests == []
