import pytest


@pytest.fixture(autouse=True)
def _on_both_databases(database):
    pass
