"""Finished runs, made without a cluster."""

from pathlib import Path

from msgspec.structs import replace

from cvs.results import Check, Measurement, store, verdict


def rate(value, **labels):
    return Measurement("bandwidth", value, "Gb/s", labels)


def check(node, *measurements, status="passed", function="test_speed", **fields):
    return Check(
        id=f"tests/fabric/speed_cvs.py::{function}[{node}]",
        family="fabric",
        nodes=[node],
        status=status,
        message="",
        measurements=[replace(m, labels={"node": node} | m.labels) for m in measurements],
        **fields,
    )


def run(*checks, day=1, **fields):
    time = f"2026-03-{day:02}T12:00:00+00:00"
    nodes = dict.fromkeys(node for each in checks for node in each.nodes)
    own = {"started": time, "finished": time, "checks": [replace(c, finished=time) for c in checks]}
    return verdict.conclude(replace(verdict.begin("east", nodes), **own | fields))


def saved(folder, *checks, **fields):
    Path(folder).mkdir(parents=True)
    store.save(run(*checks, **fields), Path(folder))
    return str(folder)
