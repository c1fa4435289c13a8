import pytest

from tests.workflows.jobs.harness import JobHarness


@pytest.fixture
async def harness(database_url):
    job_harness = JobHarness(database_url)
    await job_harness.db.migrate()
    yield job_harness
    await job_harness.db.close()
