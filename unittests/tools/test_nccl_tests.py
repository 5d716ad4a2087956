import pytest
from hypothesis import given
from hypothesis import strategies as st

from cvs.collectives.sweep import tool_faults
from cvs.tools import nccl_tests
from unittests.support.samples import sample, samples

TABLES = [case for case in samples("nccl") if "json" not in case.id and "csv" not in case.id]


@pytest.mark.parametrize(("text", "expected"), TABLES)
def test_samples(text, expected):
    table = nccl_tests.parse(text.splitlines())
    last, timings = table.rows[-1], [timing for row in table.rows for timing in row.timings]
    assert expected["facts"] == pytest.approx(
        {
            "rows": len(table.rows),
            "ranks": len({rank for rank, _ in table.ranks}),
            "max_size_bytes": max(row.size for row in table.rows),
            "peak_busbw_GBps": max(timing.busbw for timing in timings),
            "last_oop_time_us": last.out_of_place and last.out_of_place.time_us,
            "last_oop_busbw_GBps": last.out_of_place and last.out_of_place.busbw,
            "last_ip_busbw_GBps": last.in_place.busbw,
            "avg_busbw_GBps": table.average_busbw,
            "wrong_total": table.wrong if any(t.wrong is not None for t in timings) else None,
            "out_of_bounds": table.out_of_bounds,
        },
    )
    outcome = (
        "failed" if tool_faults(table, "x").faults else "ok" if table.finished else "incomplete"
    )
    assert outcome == expected["outcome"]


@given(st.integers(0, 2400))
def test_cut_off_output_is_never_finished_and_invents_no_row(cut):
    text = sample("nccl", "allreduce_two_nodes")
    whole, table = (nccl_tests.parse(part.splitlines()) for part in (text, text[:cut]))
    assert not table.finished
    assert table.rows == whole.rows[: len(table.rows)]


@given(
    st.sampled_from(["3gpu-7", "node01"]),
    st.sampled_from([54, 86]),
    st.sampled_from(["INFO", "WARN"]),
)
def test_debug_messages_inside_a_row_change_nothing(host, column, level):
    lines = sample("nccl", "allreduce_two_nodes").replace("node01", host).splitlines()
    row = lines[-5]
    at = row.index(" ", column - 1)
    broken = [f"{row[:at]}{host}:1:2 [0] NCCL {level} 1 2 3", row[at:]]
    assert nccl_tests.parse(lines[:-5] + broken + lines[-4:]) == nccl_tests.parse(lines)
