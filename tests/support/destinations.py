"""Fixtures for the fake destinations. Outside pytest: `with FakePagerDuty() as pager: ...`.

A test fails if a fake rejected a request as malformed. A test that expects this must clear `refused`.
"""

import pytest

from tests.support.fakes.messages import FakePagerDuty, FakeSlack, FakeWebhook
from tests.support.fakes.trackers import FakeGitHub, FakeJira

__all__ = ["FakeGitHub", "FakeJira", "FakePagerDuty", "FakeSlack", "FakeWebhook"]


def _run_and_assert_no_rejections(fake):
    with fake:
        yield fake
    assert fake.refused == []


@pytest.fixture
def pagerduty():
    yield from _run_and_assert_no_rejections(FakePagerDuty())


@pytest.fixture
def jira():
    yield from _run_and_assert_no_rejections(FakeJira())


@pytest.fixture
def jira_data_center():
    yield from _run_and_assert_no_rejections(FakeJira(cloud=False))


@pytest.fixture
def github():
    yield from _run_and_assert_no_rejections(FakeGitHub())


@pytest.fixture
def slack():
    yield from _run_and_assert_no_rejections(FakeSlack())


@pytest.fixture
def webhook_receiver():
    yield from _run_and_assert_no_rejections(FakeWebhook())
