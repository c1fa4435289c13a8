"""The generated reference is current, and the JSON Schemas carry the same descriptions."""

import importlib
import pkgutil
import re

import pytest

from burnwarden import store
from burnwarden.config.schema import build_json_schema
from burnwarden.config.settings import Settings
from burnwarden.store.tables import metadata
from tests.deploy.chart import CHART
from tests.docs.reference import GENERATORS, render_page
from tests.support.programs import ROOT


@pytest.mark.parametrize("name", GENERATORS)
def test_generated_page_is_current(name):
    assert (ROOT / "docs" / name).read_text() == render_page(name), "run `make reference`"


def test_json_schema_describes_own_and_inherited_keys():
    keys = build_json_schema(Settings)["properties"]
    assert keys["guards"]["properties"]["window"]["description"] == "The period of `max_new`."
    assert keys["prometheus"]["anyOf"][0]["properties"]["tenant"]["description"] == "Sent as `X-Scope-OrgID`."


def test_every_bundled_alert_is_documented():
    manual = "".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))
    rules = "".join(file.read_text() for file in CHART.glob("files/rules-*.yaml"))
    names = set(re.findall(r"alert: (\w+)", rules))
    assert "GpuXidFatal" in names
    assert {name for name in names if f"`{name}`" not in manual} == set()


def test_every_table_is_documented():
    for module in pkgutil.walk_packages(store.__path__, "burnwarden.store."):
        importlib.import_module(module.name)
    page = (ROOT / "docs/data-model.md").read_text()
    assert {"incidents", "audit_entries", "rollouts"} <= metadata.tables.keys()
    assert {name for name in metadata.tables if f"`{name}`" not in page} == set()
