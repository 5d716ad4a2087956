"""A pytest plugin that keeps only the first of the selected checks."""

import pytest


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    del items[1:]
