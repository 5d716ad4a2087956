"""A run in Prometheus's text format, for node_exporter's textfile collector."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import datetime

from cvs.results import Check, Run
from cvs.text import printable

_GAUGES = {
    "cvs_run_passed": "1 if the verdict is pass; 0 if it is fail or incomplete.",
    "cvs_run_finished_timestamp_seconds": "When the run finished.",
    "cvs_node_good": "1 if the node passed something and nothing on it failed or went unmeasured.",
    "cvs_suspect": "1 for each part at fault.",
    "cvs_check_status": "1, with the status of the check as a label.",
    "cvs_measurement": "A measured number, in the unit that its label names.",
    "cvs_measurement_limit": "The bound on the measurement with the same labels.",
}
_OUR_LABELS = ("cluster", "simulated", "family", "check", "name", "unit", "bound", "repeat")

_Sample = tuple[str, Mapping[str, object], float]


def render(run: Run) -> str:
    common = {"cluster": run.cluster, "simulated": str(run.simulated).lower()}
    lines = {
        name: [f"# HELP {name} {text}", f"# TYPE {name} gauge"] for name, text in _GAUGES.items()
    }
    seen: Counter[tuple[str, str]] = Counter()
    for name, labels, value in _samples(run):
        written = _written({**common, **labels})
        # A series that appears twice makes the collector drop it.
        repeat = f',repeat="{seen[name, written]}"' if seen[name, written] else ""
        seen[name, written] += 1
        lines[name].append(f"{name}{{{written}{repeat}}} {value!r}")
    return "".join(f"{line}\n" for group in lines.values() if group[2:] for line in group)


def _samples(run: Run) -> Iterator[_Sample]:
    yield "cvs_run_passed", {}, int(run.verdict == "pass")
    with suppress(ValueError):  # A run that was killed has no such time.
        seconds = int(datetime.fromisoformat(run.finished).timestamp())
        yield "cvs_run_finished_timestamp_seconds", {}, seconds
    good = set(run.good_nodes)
    for node in run.nodes:
        yield "cvs_node_good", {"node": node}, int(node in good)
    for suspect in run.suspects:
        yield "cvs_suspect", {"kind": suspect.kind, "part": suspect.part}, 1
    for check in run.checks:
        yield from _of_check(check)


def _of_check(check: Check) -> Iterator[_Sample]:
    about = {"family": check.family, "check": check.name}
    yield "cvs_check_status", about | {"status": check.status}, 1
    for found in check.measurements:
        if "sender" in found.labels:  # Every run would add series for its own pairs.
            continue
        own = {_label_name(key): value for key, value in sorted(found.labels.items())}
        labels = {**about, "name": found.name, "unit": found.unit, **own}
        yield "cvs_measurement", labels, found.value
        for side in ("min", "max"):
            if (bound := getattr(found.limit, side, None)) is not None:
                yield "cvs_measurement_limit", labels | {"bound": side}, bound


def _label_name(key: str) -> str:
    name = re.sub(r"[^A-Za-z0-9_]", "_", key)
    return name if name[:1].isalpha() and name not in _OUR_LABELS else f"label_{name}"


def _written(labels: Mapping[str, object]) -> str:
    escapes = {ord("\\"): r"\\", ord('"'): r"\"", ord("\n"): r"\n"}
    return ",".join(
        f'{key}="{printable(str(value)).translate(escapes)}"' for key, value in labels.items()
    )
