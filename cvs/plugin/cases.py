"""For checks whose cases are measured together."""

from typing import Any

import pytest


def selected_cases(request: pytest.FixtureRequest, name: str) -> list[Any]:
    """The value of parameter `name` in every selected item of the check that is running."""
    items = (item for item in request.session.items if isinstance(item, pytest.Function))
    return [item.callspec.params[name] for item in items if item.function is request.function]
