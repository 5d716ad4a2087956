import json
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cvs import bundled
from cvs.errors import InputError, NotMeasured
from cvs.results import Check, Findings, Limit, Suspect, store, verdict

LIMIT = Limit(min=770, source="a guide")


def check(status, *nodes, **fields):
    name = f"f_cvs.py::test_{status}[{'-'.join(nodes)}]"
    return Check(id=name, family="f", nodes=list(nodes), status=status, message="", **fields)


def concluded(*checks, not_run=()):
    run = verdict.begin("c", ["a", "b", "c"])
    run.checks, run.finished, run.not_run = list(checks), verdict.now(), list(not_run)
    return verdict.conclude(run)


def test_a_breach_names_the_part_the_value_and_the_limit():
    findings = Findings()
    findings.measure("bandwidth", 402.1, "Gb/s", LIMIT, node="node03", device="bnxt_re2")
    with pytest.raises(
        AssertionError, match=r"^node03 bnxt_re2: 402 Gb/s, below the limit of 770 Gb/s$"
    ):
        findings.assert_passed()


@given(st.floats(769, 771))
def test_a_value_fails_exactly_when_below_and_never_reads_as_the_limit(value):
    findings = Findings()
    assert findings.measure("bandwidth", value, "Gb/s", LIMIT, node="n") == (value >= 770)
    assert value >= 770 or float(findings.message.split()[1]) < 770


@pytest.mark.parametrize("value", [math.nan, math.inf])
def test_a_value_that_is_no_number_fails_even_without_a_limit(value):
    findings = Findings()
    findings.measure("loss", value, "")
    assert (findings.status, findings.measurements) == ("failed", [])


def test_a_gap_is_an_error_and_a_fault_outranks_it():
    findings = Findings()
    findings.gap("no answer \x1b]0;title\x07")
    with pytest.raises(NotMeasured, match=r"^no answer \ufffd]0;title\ufffd$"):
        findings.assert_passed()
    findings.fault("down")
    assert findings.status == "failed"


@pytest.mark.parametrize(
    ("statuses", "expected"),
    [
        (["passed", "skipped"], "pass"),
        (["passed", "error"], "incomplete"),
        (["failed", "error"], "fail"),
        (["skipped"], "incomplete"),
        ([], "incomplete"),
    ],
)
def test_verdict(statuses, expected):
    assert concluded(*(check(status, "a") for status in statuses)).verdict == expected


def test_a_run_that_left_checks_out_neither_passes_nor_vouches_for_a_node():
    run = concluded(check("passed", "a"), not_run=["f_cvs.py::test_more[a]"])
    assert (run.verdict, run.good_nodes) == ("incomplete", [])


def test_good_nodes_passed_something_and_missed_nothing():
    run = concluded(check("passed", "a", "b"), check("error", "b"), check("skipped", "c"))
    assert run.good_nodes == ["a"]


def test_one_part_is_one_suspect_with_the_best_cause():
    def suspect(cause):
        return [Suspect(kind="nic", node="a", device="d", cause=cause, remedy=f"mend {cause}")]

    run = concluded(
        check("failed", "a", suspects=suspect("unknown")),
        check("error", "a", suspects=suspect("x8")),
    )
    assert [(s.cause, s.remedy, len(s.evidence)) for s in run.suspects] == [("x8", "mend x8", 2)]


def test_with_no_cause_known_a_symptom_keeps_its_own_remedy():
    def seen(where):
        words = {"symptom": f"slow {where}", "cause": "unknown", "remedy": f"look {where}"}
        return check("failed", "a", suspects=[Suspect(kind="nic", node="a", device="d", **words)])

    (suspect,) = concluded(seen("inside"), seen("outside")).suspects
    assert (suspect.symptom, suspect.remedy) == ("slow inside", "look inside")


def test_the_journal_is_a_whole_results_file_after_every_check(tmp_path):
    journal = store.Journal(verdict.begin("c", ["a"]), tmp_path)
    for count in range(3):
        assert len(json.loads((tmp_path / "results.json").read_text())["checks"]) == count
        journal.append(check("passed", "a"))
    assert (store.load(tmp_path).verdict, len(store.load(tmp_path).checks)) == ("incomplete", 3)


def test_results_come_back_as_they_were_saved(tmp_path):
    run = concluded(check("failed", "a"))
    store.save(run, tmp_path)
    assert store.load(tmp_path) == run


@pytest.mark.parametrize("content", ["", "[]", '{"schema": 1}', b"\xff"])
def test_a_damaged_results_file_is_refused(write, content):
    with pytest.raises(InputError, match="not a results file"):
        store.load(write("results.json", content))


def test_the_shipped_schema_is_that_of_the_model():
    assert json.loads(store.SCHEMA_FILE.read_text()) == store.schema(), "run scripts/generate.py"


def test_no_two_shipped_files_of_checks_share_a_name():
    """Merging and comparing tell checks apart by their file's name, without its folders."""
    names = [file.name for file in bundled.CHECKS.glob("*/*_cvs.py")]
    assert len(names) == len(set(names)) > 10
