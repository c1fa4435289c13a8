"""Burnwarden cordons and pages when installed outside the checkout with only its declared dependencies."""

import shutil
import sys
import sysconfig
import venv
from importlib.metadata import Distribution, distribution
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support.programs import ROOT, run_program
from tests.support.service import Service, clean_environment
from tests.support.waiting import wait_until
from tests.support.webhooks import build_alert

DEVELOPMENT = Path(sysconfig.get_path("purelib"))
BUNDLED = ("migrations", "runbooks", "slos", "drills")


def build_wheel(directory):
    """Build through the source archive, as for a release."""
    run_program(sys.executable, "-m", "build", "--no-isolation", "--outdir", directory, ROOT)
    return next(directory.glob("*.whl"))


def create_git_url(directory):
    """Create a repository with only the Docker build context, which proves that the context is complete."""
    retained = [
        line[1:] for line in (ROOT / ".dockerignore").read_text().splitlines() if line.startswith("!")
    ]
    directory.mkdir()
    for name in [*retained, ".gitignore"]:
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, directory / name)
    author = ["-c", "user.name=tests", "-c", "user.email=tests@example.com", "-c", "commit.gpgsign=false"]
    for command in (["init"], ["add", "."], [*author, "commit", "--no-verify", "-m", "All"]):
        run_program("git", *command, cwd=directory)
    return f"git+{directory.as_uri()}"


def resolve_dependencies(requires, extras=("",)):
    """Name -> installed distribution, for everything that these requirements lead to."""
    distributions = {}
    for requirement in map(Requirement, requires or ()):
        if not requirement.marker or any(requirement.marker.evaluate({"extra": extra}) for extra in extras):
            installed = distribution(requirement.name)
            assert requirement.specifier.contains(installed.version), requirement
            distributions[canonicalize_name(requirement.name)] = installed
            distributions |= resolve_dependencies(installed.requires, ("", *requirement.extras))
    return distributions


def install_package(source, home):
    """Links the dependencies from this environment, so that no registry is needed."""
    venv.create(home, symlinks=True)
    flags = ["--no-index", "--no-deps", "--no-build-isolation", "--ignore-installed", "--no-compile"]
    pip = [sys.executable, "-m", "pip", "--python", home / "bin/python"]
    run_program(*pip, "install", *flags, source, env=clean_environment(PYTHONPATH=DEVELOPMENT))
    [site_packages] = home.glob("lib/*/site-packages")
    [metadata] = site_packages.glob("burnwarden-*.dist-info")
    needed = resolve_dependencies(Distribution.at(metadata).requires).values()
    for name in {file.parts[0] for item in needed for file in item.files} - {"..", "__pycache__"}:
        (site_packages / name).symlink_to(DEVELOPMENT / name)
    return home / "bin/burnwarden"


@pytest.mark.parametrize("source", [build_wheel, create_git_url])
def test_the_installed_service_cordons_and_pages(source, tmp_path, start, kubernetes, pagerduty):
    program = install_package(source(tmp_path / "source"), tmp_path / "venv")
    kubernetes.add_nodes(3)
    config = {"kubernetes": kubernetes.config, "destinations": [pagerduty.build_config()]}
    service = start(Service(config, program=[program], env={"PYTHONPATH": ""}))

    service.send(build_alert("GpuThermalHeadroomCritical", severity="critical", Hostname="gpu-0001", gpu=0))

    assert wait_until(kubernetes.list_cordoned) == {"gpu-0001"}
    assert "gpu-0001" in wait_until(lambda: pagerduty.pages)[0].title
    assert "gpu-0001" in service.run_cli("incidents").stdout
    [package] = tmp_path.glob("venv/lib/*/site-packages/burnwarden")
    assert list_shipped_files(package) == list_shipped_files(ROOT / "service/burnwarden") | {
        "_bundled" / Path(directory) / file
        for directory in BUNDLED
        for file in list_shipped_files(ROOT / directory)
    }


def list_shipped_files(directory):
    files = (path.relative_to(directory) for path in directory.rglob("*") if path.is_file())
    return {file for file in files if not any(part.startswith((".", "__pycache__")) for part in file.parts)}
