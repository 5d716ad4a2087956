"""--baseline in a real pytest process."""

import sys

import pytest

from unittests.support import runs
from unittests.support.commands import cvs, results, run, statuses

CHECKS = """
import pytest

@pytest.mark.parametrize("name, speed", [("n1", 95), ("n2", 50)], ids=["n1", "n2"])
def test_speed(name, speed, check):
    check.measure("bandwidth", speed, "Gb/s", node=name)
    check.assert_passed()
"""
OLD = [runs.check(node, runs.rate(100)) for node in ("n1", "n2")]


@pytest.fixture(autouse=True)
def _site(write, monkeypatch):
    write("speed_cvs.py", CHECKS)
    cluster = write("cluster.json", {"transport": "local", "node_dict": {"n1": {}}})
    monkeypatch.setenv("CLUSTER_FILE", str(cluster))
    runs.saved("old", *OLD)


def test_a_drop_fails_its_own_check_alone_also_under_xdist():
    ran = cvs("run", ".", "--baseline", "old", "--out", "out", "-n", "1")
    assert ran.status == 1
    assert statuses(results()) == {"test_speed[n1]": "passed", "test_speed[n2]": "failed"}
    assert "50 Gb/s, against 100 Gb/s in the baseline" in results()["checks"][1]["message"]


def test_plain_pytest_takes_a_baseline_and_a_tolerance():
    options = "-p", "cvs.plugin", "--baseline=old/results.json", "--baseline-tolerance=2"
    ran = run(sys.executable, "-m", "pytest", "speed_cvs.py", *options)
    assert ran.status == 1 and "2 failed" in ran.output


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("--baseline other", "nothing would be compared"),
        ("--baseline other -n 1", "nothing would be compared"),
        ("--baseline simulated", "never mixed"),
        ("--baseline old --out old", "would overwrite"),
        ("--baseline missing --out old", "No such file"),
    ],
)
def test_a_baseline_that_cannot_serve_is_refused(arguments, said):
    runs.saved("other", runs.check("n9", runs.rate(100)))
    runs.saved("simulated", *OLD, simulated=True)
    ran = cvs("run", ".", *arguments.split())
    assert ran.status == 4 and said in ran.output
    assert len(results("old")["checks"]) == 2
