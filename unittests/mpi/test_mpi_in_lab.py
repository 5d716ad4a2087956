"""Real traffic between the lab's hosts."""

import json
from pathlib import Path

from cvs.lab.spec import Lab
from cvs.mpi.catalogue import BENCHMARKS
from unittests.support.commands import in_lab, results, statuses, suspects

SENT = "tc -s -j qdisc show dev node02-0 >shaper.json"


def values(name, **labels):
    found = (m for check in results()["checks"] for m in check["measurements"])
    return [
        m["value"] for m in found if m["name"] == name and labels.items() <= m["labels"].items()
    ]


def test_the_default_sweep_passes_over_the_links_and_leaves_nothing():
    left = "find /run/cvs-lab -name 'cvs-mpi-*' >left.txt"
    in_lab("--nodes 2", f"cvs run mpi --out out; {SENT}; {left}")
    found = statuses(results())
    assert set(found.values()) == {"passed"} and len(found) == 2 * len(BENCHMARKS) + 6
    assert Path("left.txt").read_text() == ""
    assert json.loads(Path("shaper.json").read_text())[0]["bytes"] > 100e6
    link = Lab(node_count=2).megabits / 8000
    for name in ("bandwidth", "multi_pair_bandwidth", "put_bandwidth", "get_bandwidth"):
        (speed,) = values("bandwidth", benchmark=name, nodes="node[01-02]", size=65536)
        assert link / 10 < speed < link * 1.1


def test_the_slowest_flows_name_a_slow_link_and_a_dead_host_stops_nobody(write):
    trial = {"collective": "all_reduce", "algorithm": "ring", "sizes": ["4M"]}
    write("config.json", {"mpi": {"interfaces": ["rail1", "rail0"], "trials": {"ring": trial}}})
    unplug = 'ip link set node05-m down; sed -i \'s/"name"/"connect_timeout": 5, &/\' $CLUSTER_FILE'
    run = "cvs run mpi -k test_trial --config_file config.json --out out"
    faults = "--fault slow:node03:rail1 --fault slow-send:node01:rail0"
    assert in_lab(f"--nodes 5 {faults}", f"{unplug}; {run}").status == 1
    assert suspects(results()) == [
        ("nic", "node01 rail0"),
        ("nic", "node03 rail1"),
        ("node", "node05"),
    ]
    assert results()["suspects"][0]["direction"] in ("send", "both")
    assert results()["good_nodes"] == ["node02", "node04"]
    slowest = results()["checks"][0]["tables"][0]["rows"][:2]
    assert sorted(row[:2] for row in slowest) == [
        ["node02 (rank 1)", "node03 (rank 2)"],
        ["node03 (rank 2)", "node04 (rank 3)"],
    ]
    assert 10 < values("percent_of_ideal")[0] < 28
