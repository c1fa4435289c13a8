import pytest

from burnwarden.app import Service
from burnwarden.config.settings import RunbookSettings, Settings
from burnwarden.connectors.factory import Connectors


@pytest.fixture
def runbook_directory(tmp_path):
    (directory := tmp_path / "runbooks").mkdir()
    return directory


@pytest.fixture
async def service(tmp_path, runbook_directory):
    """A service on SQLite, with no background task running."""
    settings = Settings(state_dir=tmp_path, runbooks=RunbookSettings(dir=runbook_directory))
    service = Service(settings, Connectors())
    await service.db.migrate()
    yield service
    await service.stop()
