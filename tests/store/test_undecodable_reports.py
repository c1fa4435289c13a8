"""Every table that contains documents can be reported as undecodable."""

import pytest

from burnwarden.domain.incidents.undecodable import build_report
from burnwarden.store.undecodable import _TABLES


@pytest.mark.parametrize("table", _TABLES)
def test_report_names_the_row_of_each_document_table(table):
    assert f"Row 7 of the table {table}" in build_report(table, "7", "invalid JSON", is_active=True).title
