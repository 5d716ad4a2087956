"""Which checks there are, what each is about, and their order."""

import inspect
import os
import re
from collections.abc import Iterator
from pathlib import Path

import pytest

from cvs.config.families import FAMILIES, by_any_name
from cvs.plugin.options import INPUTS

CHECK_SUFFIX = "_cvs.py"


def is_check(path: Path) -> bool:
    return path.name.endswith(CHECK_SUFFIX)


def family_of(item: pytest.Item) -> str:
    known = by_any_name()
    marked = (known[marker.name] for marker in item.iter_markers() if marker.name in known)
    return next(marked, item.path.parent.name)


def claim_of(item: pytest.Item) -> str:
    return (inspect.getdoc(getattr(item, "function", None)) or "").partition("\n")[0]


def nodes_of(item: pytest.Item) -> list[str]:
    """The nodes that its parameters name; a check that names none is about them all."""
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    named = [parameters["node"]] if "node" in parameters else []
    named += [node for case in parameters.values() for node in getattr(case, "nodes", ())]
    return named or list(item.config.stash[INPUTS].cluster.nodes)


def checks(session: pytest.Session) -> Iterator[pytest.Item]:
    return (item for item in session.items if is_check(item.path))


def named_families(session: pytest.Session) -> set[str]:
    """The families that the command line names by their folder, a file of theirs, or -m."""
    config, known = session.config, by_any_name()
    paths = [Path(argument.partition("::")[0]) for argument in config.args]
    words = {(path.parent if is_check(path) else path).name for path in paths}
    words.update(re.findall(r"\w+", config.option.markexpr))
    return {known[word] for word in words & known.keys()}


@pytest.hookimpl(tryfirst=True)
def pytest_pycollect_makemodule(
    module_path: Path, parent: pytest.Collector
) -> pytest.Module | None:
    """pytest leaves the file out of an id where the file lies outside its root, as a site's do."""
    if not is_check(module_path) or module_path.is_relative_to(parent.config.rootpath):
        return None
    return pytest.Module.from_parent(parent, path=module_path, nodeid=os.path.relpath(module_path))


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    inputs = metafunc.config.stash.get(INPUTS, None)
    if inputs is None or not is_check(metafunc.definition.path):
        return
    makers = dict(marker.args for marker in metafunc.definition.iter_markers("cases"))
    if "node" in metafunc.fixturenames:
        makers.setdefault("node", lambda cluster, config: list(cluster.nodes))
    for name, make in makers.items():
        cases = make(inputs.cluster, inputs.config)
        metafunc.parametrize(
            name, cases or [pytest.param(None, marks=pytest.mark.no_case)], ids=str
        )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "no_case: a check of cvs with nothing to run on")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    if not any(is_check(item.path) for item in items):
        return
    if INPUTS not in config.stash and not config.option.collectonly:
        raise pytest.UsageError("these checks need --cluster_file FILE, or $CLUSTER_FILE")
    order = {family: at for at, family in enumerate(FAMILIES)}
    items[:] = sorted(
        (item for item in items if not item.get_closest_marker("no_case")),
        key=lambda item: order.get(family_of(item), len(order)),
    )
