"""Browsing runs, and the life of a trial."""

import os
import re
from pathlib import Path

from cvs import bundled
from cvs.cli import main
from unittests.support.commands import results
from unittests.support.processes import eventually, running
from unittests.support.runs import check, rate, saved

HOSTILE = "<img src=x onerror=alert(1)>"


def cells(page):
    rows = re.findall(r"<tr>(.*?)</tr>", page.text.partition("<tbody>")[2], re.S)
    return [" ".join(re.sub(r"<[^>]*>", " ", row).split()) for row in rows]


def test_a_damaged_run_is_shown_as_damaged_beside_the_sound_ones(client, write):
    saved("runs/older", check("n1", status="failed"))
    saved("runs/newer", check("n1"), day=2, simulated=True)
    write("runs/cut/results.json", '{"schema": 1, "verd')
    Path("runs/pipe").mkdir()
    os.mkfifo("runs/pipe/results.json")
    newer, older, pipe, cut = cells(client.get("/"))
    assert newer == "newer pass SIMULATED east 2026-03-02 12:00:00 UTC fabric 1 passed Trend"
    assert older.startswith("older fail east")
    assert pipe.startswith("pipe damaged") and "damaged cut/results.json: not a results" in cut
    assert client.get("/runs/cut").status_code == 400
    assert "never mixed" in client.get("/compare?old=older&new=newer").text


def test_the_runs_offered_for_comparing_can_be_compared(client):
    def offered():
        return re.findall(r"<option[^>]* selected[^>]*>([^<]*)", client.get("/").text)

    saved("runs/a", check("n1"))
    saved("runs/b", check("n1"), day=2, simulated=True)
    assert offered() == []
    saved("runs/c", check("n1"), day=3, cluster="west")
    assert offered() == ["a", "c"]
    saved("runs/d", check("n1"), day=4)
    assert offered() == ["a", "d"]


def test_a_prediction_has_its_own_page(client):
    example = bundled.EXAMPLES / "workloads/llama3.1-8b.json"
    assert main(["emulate", str(example), "--search", "--out", "runs/e1"]) == 0
    page = client.get("/runs/e1").text
    assert "that fit in memory" in page and "<svg" in page.partition('id="cvs-timeline"')[2]
    assert page.count("PREDICTED") == page.count("<html") == 1


def test_a_trend_follows_one_cluster_and_leaves_simulated_runs_out(client):
    for day, speed in enumerate((100, 80), 1):
        saved(f"runs/r{day}", check("n1", rate(speed)), check("n2", rate(200)), day=day)
    saved("runs/elsewhere", check("n1", rate(1)), cluster="west")
    saved("runs/simulated", check("n1", rate(1)), simulated=True)
    page = client.get("/runs/r1/trend")
    assert [row.partition("UTC ")[2] for row in cells(page)] == [
        "80 Gb/s 140 Gb/s 200 Gb/s",
        "100 Gb/s 150 Gb/s 200 Gb/s",
    ]
    assert "Start of the run" in page.text.partition("<svg")[2]
    assert cells(client.get("/runs/r1/trend?node=n1"))[0].endswith("80 Gb/s 80 Gb/s 80 Gb/s")


def test_text_from_a_run_stays_text(client, write):
    for day, name in enumerate(("old", HOSTILE), 1):
        saved(f"runs/{name}", check("n1", rate(day, device=HOSTILE)), cluster=HOSTILE, day=day)
    write("runs/old/console.log", f"{HOSTILE}\n{HOSTILE}\x1b]0;")
    write("runs/old/report.html", HOSTILE)
    pages = (
        "/runs/old",
        "/runs/old/trend",
        "/runs/old/progress",
        f"/compare?old=old&new={HOSTILE}",
    )
    for path in ("/", *pages):
        text = client.get(path).text
        assert "&lt;img" in text and "<img" not in text and "\x1b" not in text


def test_one_trial_runs_at_a_time_and_cancelling_leaves_no_process(client, trials, write):
    tool = write("bin/rdma", "#!/bin/sh\ntouch $HOME/started\nsleep 100\n")
    keys = {"backend_nics": ["x0"], "env_vars": {"PATH": f"{tool.parent}:$PATH"}}
    write("east.json", {"transport": "local", "node_dict": {"n1": {}}} | keys)
    form = {"check": "tests/rdma/links_cvs.py::test_links_active", "action": "run"}
    watch = client.post("/trial/rdma", data=form).location
    eventually(Path("started").exists)
    assert "is still running" in client.post("/trial/rdma", data=form).text
    client.post("/runs/another/cancel")
    assert "Cancel</button>" in client.get(watch).text
    client.post(watch.replace("progress", "cancel"))
    eventually(lambda: not trials.running and not running(str(tool)))
    [folder] = Path("runs").iterdir()
    assert results(folder)["verdict"] == "incomplete"
    assert "Open the report" in client.get(watch).text
