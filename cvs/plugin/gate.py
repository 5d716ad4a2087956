"""In a whole acceptance, nodes that fail a pre-check are kept out of the long families."""

import time
from pathlib import Path

import pytest

from cvs.config.families import FAMILIES, Family
from cvs.errors import NotMeasured
from cvs.plugin import selection
from cvs.results import Check, Findings
from cvs.text import fold

_VERDICTS = pytest.StashKey[dict[str, list[str]]]()
_KEPT_OUT = pytest.StashKey[dict[str, str]]()
_LONGEST_WAIT = 3600


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("cvs").addoption(
        "--cvs-gate",
        action="store_true",
        help="keep nodes that fail a pre-check out of the long benchmarks",
    )


def is_long(item: pytest.Item) -> bool:
    return _family(item).long


def record(item: pytest.Item, check: Check) -> None:
    """An error keeps no node out: ACS that cannot be read without root slows nothing."""
    if item.config.option.cvs_gate and _family(item).precheck:
        failed = check.nodes if check.status == "failed" else []
        item.config.stash.setdefault(_VERDICTS, {})[item.nodeid] = failed
        if log := _shared_log(item.config):
            with log.open("ab", buffering=0) as file:
                file.write("\t".join([item.nodeid, *failed]).encode() + b"\n")


def kept_out(session: pytest.Session) -> dict[str, str]:
    """Node to reason. Under xdist this waits for the pre-checks of the other workers."""
    if not session.config.option.cvs_gate:
        return {}
    if _KEPT_OUT not in session.stash:
        due = [item for item in selection.checks(session) if _family(item).precheck]
        verdicts = _verdicts(session.config, {item.nodeid for item in due})
        session.stash[_KEPT_OUT] = {
            node: f"it failed {item.name.partition('[')[0]}"
            for item in reversed(due)
            for node in verdicts.get(item.nodeid, ())
        }
    return session.stash[_KEPT_OUT]


def refuse_if_kept_out(item: pytest.Item) -> None:
    out, nodes = kept_out(item.session) if is_long(item) else {}, selection.nodes_of(item)
    if all(node in out for node in nodes):
        raise NotMeasured("\n".join(f"{node}: kept out, as {out[node]}" for node in nodes[:16]))


def report_kept_out(item: pytest.Item, findings: Findings) -> None:
    """A group that ran without a node has not passed, and --lf must run it again."""
    out, nodes = kept_out(item.session) if is_long(item) else {}, selection.nodes_of(item)
    if not (absent := [node for node in nodes if node in out]):
        return
    findings.left_out = [node for node in findings.left_out if node not in out]
    if findings.status == "passed":
        findings.cleared += (n for n in nodes if n not in out and n not in findings.left_out)
        findings.remark("It passed on the other nodes.")
    findings.gap(f"{fold(absent)}: kept out after failing a pre-check")


def notes(config: pytest.Config, checks: list[Check]) -> list[str]:
    """What the report says of the nodes that were kept out."""
    families = [FAMILIES.get(check.family, Family("")) for check in checks]
    pairs = zip(families, checks, strict=True)
    nodes = {n for kind, c in pairs if kind.precheck and c.status == "failed" for n in c.nodes}
    if not (config.option.cvs_gate and nodes and any(family.long for family in families)):
        return []
    return [f"Kept out of the long benchmarks after failing a pre-check: {fold(nodes)}."]


def _verdicts(config: pytest.Config, due: set[str]) -> dict[str, list[str]]:
    log, deadline = _shared_log(config), time.monotonic() + _LONGEST_WAIT
    verdicts = config.stash.get(_VERDICTS, {})
    while log and not due <= verdicts.keys() and time.monotonic() < deadline:
        time.sleep(0.2)
        lines = log.read_text().split("\n")[:-1] if log.exists() else []
        verdicts = {name: nodes for name, *nodes in (line.split("\t") for line in lines)}
    return verdicts


def _shared_log(config: pytest.Config) -> Path | None:
    folder = getattr(config, "workerinput", {}).get("cvs_shared")
    return Path(folder, "prechecks") if folder else None


def _family(item: pytest.Item) -> Family:
    return FAMILIES.get(selection.family_of(item), Family(""))
