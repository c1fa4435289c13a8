"""Which changes to the chart's values restart the pods."""

from burnwarden.config.reload import RESTART_KEYS
from tests.deploy.chart import CHART, render_chart


def get_checksum(**config):
    items = render_chart(database={"existingSecret": "database"}, config=config)
    deployment = next(item for item in items if item["kind"] == "Deployment")
    return deployment["spec"]["template"]["metadata"]["annotations"]["checksum/config"]


def test_only_a_restart_key_changes_the_checksum():
    checksum = get_checksum()
    assert get_checksum(guards={"max_out": "5%"}, outbox={"first_retry": "2s"}) == checksum
    assert get_checksum(outbox={"lease": "1m"}) != checksum
    assert get_checksum(log_level="debug") != checksum


def test_chart_lists_every_restart_key_that_its_values_can_set():
    template = (CHART / "templates/deployment.yaml").read_text()
    assert {key for key in RESTART_KEYS if f'"{key}"' not in template} == {
        "state_dir",
        "database_url",
        "slurm",
    }
