"""The main job inside the built image. `make image` runs this file; the suite does not collect it."""

import os

import pytest

from tests.support.processes import create_temporary_directory
from tests.support.programs import run_program
from tests.support.service import Service
from tests.support.waiting import wait_until
from tests.support.webhooks import build_alert

IMAGE_UID = 65532


@pytest.fixture
def container():
    name = run_program("buildah", "from", "--pull-never", os.environ["IMAGE"]).stdout.strip()
    yield name
    run_program("buildah", "rm", name)


def test_image_cordons_and_pages_as_an_unprivileged_user(
    container, start, kubernetes, pagerduty, postgres_url
):
    kubernetes.add_nodes(3)
    directory = create_temporary_directory("image")
    os.chown(directory, IMAGE_UID, IMAGE_UID)
    kubeconfig = directory / "kubeconfig"
    view = ["config", "view", "--flatten", "--kubeconfig", kubernetes.config["kubeconfig"]]
    kubeconfig.write_text(run_program("kubectl", *view).stdout)
    config = {
        "kubernetes": kubernetes.config | {"kubeconfig": kubeconfig},
        "destinations": [pagerduty.build_config()],
        "database_url": postgres_url,
        "state_dir": None,
    }
    in_container = ["buildah", "run", "--volume", f"{directory}:{directory}", container, "--"]
    service = start(Service(config, directory=directory, program=[*in_container, "burnwarden"]))

    service.send(build_alert("GpuThermalHeadroomCritical", severity="critical", Hostname="gpu-0001", gpu=0))

    assert wait_until(kubernetes.list_cordoned) == {"gpu-0001"}
    assert "gpu-0001" in wait_until(lambda: pagerduty.pages)[0].title
    assert run_program(*in_container, "id", "-u").stdout.strip() == str(IMAGE_UID)
    assert "<title>" in service.create_client(None).get("/login").text
