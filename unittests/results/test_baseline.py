import pytest
from hypothesis import given
from hypothesis import strategies as st

from cvs.errors import InputError
from cvs.results import Findings, Measurement, Output, figures, judge
from cvs.results.baseline import Baseline
from cvs.results.findings import SIMULATED_STAMP
from unittests.support.runs import check, rate, run


def judged(old, new, tolerance=10, **found):
    findings = Findings(check("n1", *new).measurements, **found)
    Baseline(run(check("n1", *old)), tolerance).judge("speed_cvs.py::test_speed[n1]", findings)
    return findings


@pytest.mark.parametrize(
    ("name", "unit", "now", "status"),
    [
        ("bandwidth", "Gb/s", 89.9, "failed"),
        ("bandwidth", "Gb/s", 90, "passed"),
        ("bandwidth", "GB/s", 500, "passed"),
        ("throughput", "tokens/s/GPU", 50, "failed"),
        ("latency", "us", 110.1, "failed"),
        ("latency", "us", 110, "passed"),
        ("latency", "us", 5, "passed"),
        ("step_time", "s", 120, "failed"),
        ("clock_offset", "s", 900, "passed"),
        ("jitter", "us", 900, "passed"),
        ("loss", "", 900, "passed"),
    ],
)
def test_a_rate_may_not_fall_nor_a_duration_rise(name, unit, now, status):
    assert judged([Measurement(name, 100, unit)], [Measurement(name, now, unit)]).status == status


def test_a_drop_names_the_part_and_both_values_and_clears_no_node():
    old = [rate(400, device=nic, size=1 << 20) for nic in ("x0", "x1")]
    found = judged(old, [old[0], rate(200, device="x1", size=1 << 20)], cleared=["n1", "n2"])
    assert found.message == (
        "n1 x1 bandwidth at 1 MiB: 200 Gb/s, against 400 Gb/s in the baseline (-50.0%, 10% allowed)"
    )
    assert [m.limit and m.limit.min for m in found.measurements] == [None, 360]
    assert found.cleared == ["n2"]


@given(st.floats(1e-3, 1e6), st.floats(0, 1e6), st.integers(0, 99), st.sampled_from(["us", "GB/s"]))
def test_what_fails_is_outside_the_limit_that_the_report_shows(old, new, tolerance, unit):
    found = judged([Measurement("x", old, unit)], [Measurement("x", new, unit)], tolerance)
    assert bool(found.faults) == bool(judge.breach(found.measurements[0]))


def test_single_flows_and_single_steps_do_not_count():
    def measured(flow, *steps):
        times = (Measurement("step_time", t, "s", {"step": at}) for at, t in enumerate(steps))
        return [rate(flow, sender="n1"), *times]

    assert judged(measured(100, 1, 1, 1), measured(1, 9, 1, 1)).status == "passed"
    assert judged(measured(100, 1, 1, 1), measured(100, 1, 2, 2)).status == "failed"


@pytest.mark.parametrize(("percentile", "status"), [(50, "failed"), (99, "passed")])
def test_of_a_distribution_the_median_counts(percentile, status):
    old, new = ([Measurement("latency", us, "us", {"percentile": percentile})] for us in (1, 3))
    assert judged(old, new).status == status


def test_what_was_not_compared_is_said():
    one, two = rate(1, size=1), rate(1, size=2)
    assert judged([one], [two]).status == judged([one], []).status == "error"
    assert judged([one, two], [one]).message.startswith("1 of 2 figures")
    new_check = judged([], [one])
    assert (new_check.status, new_check.message[:12]) == ("passed", "not compared")
    assert new_check.notes


def test_stand_ins_are_not_set_against_hardware_whatever_the_cluster_file_says():
    found = judged([rate(1)], [rate(1)], outputs=[Output("n1", "tool", 0, SIMULATED_STAMP)])
    assert found.status == "error"


@pytest.mark.parametrize("text", ["", "-1", "100", "nan", "5,5", "five"])
def test_a_tolerance_is_a_percentage(text):
    assert figures.tolerance(" 2.5%") == 2.5
    with pytest.raises(InputError, match="percentage"):
        figures.tolerance(text)
