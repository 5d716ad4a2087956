from dataclasses import replace

import pytest

from cvs.collectives import rccl, sweep
from cvs.config.platform import profiles
from cvs.remote import Result
from cvs.results import Limit
from unittests.support import inputs
from unittests.support.samples import sample

GOOD = sample("nccl", "allreduce_two_nodes")
EXPECTED = sweep.Expected(
    collective="all_reduce",
    data_type="float",
    hostnames={"n1": "node01.example", "n2": "node02.example"},
    ranks_per_node=8,
    sizes=[1 << power for power in range(29, 34)],
    limits={8 << 30: Limit(min=180, source="a test")},
)


def judged(text=GOOD, status=0, **expected):
    return sweep.judge(Result("n1", "mpirun", status, text), replace(EXPECTED, **expected))


def figures(findings, name="bus_bandwidth"):
    return [m.value for m in findings.measurements if m.name == name]


def without(word):
    return "\n".join(line for line in GOOD.splitlines() if word not in line)


def test_a_healthy_run_passes_with_the_in_place_figure_of_each_size():
    findings = judged()
    assert findings.status == "passed"
    assert figures(findings) == [179.9, 183.88, 186.35, 188.03, 189.33]


def test_a_low_number_fails():
    findings = judged(limits={8 << 30: Limit(min=304, source="a test")})
    assert findings.status == "failed"
    assert findings.message == "n[1-2] all_reduce at 8 GiB: 189 GB/s, below the limit of 304 GB/s"


@pytest.mark.parametrize(
    ("changes", "status", "words"),
    [
        ({"text": GOOD.replace("189.33      0", "189.33      7")}, "failed", "#wrong adds up to 7"),
        ({"text": GOOD.replace(": 0 OK", ": 2 FAILED")}, "failed", "2 checks were out of bounds"),
        ({"text": GOOD.replace("189.33", "nan")}, "failed", "is nan"),
        ({"text": sample("nccl", "built_without_mpi_two_singletons")}, "failed", "ran alone"),
        ({"text": sample("nccl", "network_error_mid_row"), "status": 3}, "failed", "NCCL failure"),
        ({"text": ""}, "error", "printed no result"),
        ({"text": "USAGE: all_reduce_perf"}, "error", "printed no result"),
        ({"text": without("Avg bus")}, "error", "cut off"),
        ({"text": without("2147483648     float")}, "error", "no result for 8 GiB"),
        ({"status": 1}, "error", "exit status 1"),
        ({"text": without("Rank 15")}, "error", "n2: ran 7 of its 8 ranks"),
        ({"text": GOOD.replace("node02", "node01")}, "error", "n2: ran 0 of its 8 ranks"),
        ({"text": without("Rank")}, "error", "0 ranks took part, of 16"),
        ({"limits": {16 << 30: Limit(min=1, source="")}}, "error", "16 GiB met no measurement"),
        ({"data_type": "half"}, "error", "ignored the data type"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_may_not_pass(changes, status, words):
    findings = judged(**changes)
    assert findings.status == status
    assert words in findings.message


def test_a_size_rounded_down_among_the_ranks_still_meets_its_limit():
    findings = judged(GOOD.replace("  8589934592  ", "  8589934464  "), collective="all_gather")
    assert (findings.status, findings.measurements[-3].limit.min) == ("passed", 180)


def test_the_users_limits_replace_the_platforms():
    def least(**section):
        config = inputs.config(rccl=section)
        limits = rccl.limits(rccl.trials(inputs.cluster(), config)[0], config, profiles()["mi355x"])
        return {size: limit.min for size, limit in limits.items()}

    results = {"all_reduce_perf": {"bus_bw": {"8g": "300"}}}
    assert least() == {16 << 30: 350}
    assert least(results=results) == {8 << 30: 300}
    assert least(results=results, cvs_params={"tolerance": 5}) == {8 << 30: 285}


def test_a_large_cluster_runs_its_first_16_nodes_and_reports_the_rest():
    cluster = inputs.cluster("n[01-20]")
    config = inputs.config(cluster)
    assert [str(trial) for trial in rccl.trials(cluster, config)] == ["all_reduce-float-n[01-16]"]
    assert [str(group) for group in rccl.left_out(cluster, config)] == ["n[17-20]"]
