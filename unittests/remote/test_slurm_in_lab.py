"""Real slurmctld, slurmd and srun. No node can log in to another: the lab's key is removed."""

import json
import sys
from pathlib import Path

from unittests.support import ROOT
from unittests.support.commands import results, statuses, suspects
from unittests.support.slurm import in_allocation

NO_SSH = "rm /run/cvs-lab/user_key; unset CLUSTER_FILE\n"
CONTROLLER = f"""
import json, os, signal, sys, threading
from cvs.config import load_cluster
from cvs.remote import Fleet
sys.path.append({str(ROOT)!r})
from unittests.support.processes import eventually, running

fleet, ending = Fleet(load_cluster(None)), sys.argv[1]
word = "864" + str(len(ending))
sleep = f"sleep {{word[:2]}}''{{word[2:]}}"
brood = f"(trap '' TERM; exec {{sleep}}) & setsid {{sleep}} & wait"
if ending == "count":
    eventually(lambda: not any(running(f"sleep\\0{{word}}") for word in (8646, 8647, 8648)), 20)
    failed = fleet.run("node02", "uname -n; echo last words >&2; exit 3", 60)
    print(json.dumps([failed.stdout, failed.reason]))
elif ending == "deadline":
    print(fleet.run("node02", brood, 1).problem)
else:
    def end():
        eventually(lambda: len(running("sleep\\0" + word)) == 2)
        os.kill(os.getpid(), signal.Signals[ending])
    threading.Thread(target=end).start()
    fleet.run("node02", brood, 600)
"""


def test_a_job_is_checked_without_a_cluster_file_and_a_lost_node_is_named(write):
    write("settings.json", {"platform": "mi300x", "name": "site"})
    script = NO_SSH + (
        "cvs run rdma --out bare;"
        "cvs run rccl -k test_bus_bandwidth --cluster_file settings.json --out out;"
        "srun --overlap -N1 -n1 -w node02 sh -c 'kill $(cat /run/slurm/node02.pid)';"
        "cvs run rdma --cluster_file settings.json --out lost"
    )
    in_allocation(3, script, "--simulate mi300x", "--nodelist=node[01-02] --ntasks-per-node=2")
    bare, ran, lost = results("bare"), results(), results("lost")
    assert (bare["verdict"], bare["cluster"]) == ("pass", "slurm-job-1")
    assert (ran["verdict"], ran["cluster"], ran["nodes"]) == ("pass", "site", ["node01", "node02"])
    assert " srun " in Path("out/logs/node01.cvs.log").read_text()
    assert suspects(lost) == [("node", "node02")]
    assert statuses(lost)["test_links_active[node01]"] == "passed"
    assert statuses(lost)["test_links_active[node02]"] == "error"


def test_nothing_outlives_a_deadline_ctrl_c_or_kill_9(write):
    controller = f"{sys.executable} {write('controller.py', CONTROLLER)}"
    script = f"{controller} deadline >deadline; {controller} SIGINT 2>/dev/null;"
    script += f"{controller} SIGKILL; {controller} count >count; squeue --steps -ho %j >steps"
    assert in_allocation(2, NO_SSH + script).status == 0
    assert Path("deadline").read_text() == "timed out after 1 s\n"
    assert json.loads(Path("count").read_text()) == ["node02\n", "exit status 3: last words"]
    assert "cvs" not in Path("steps").read_text()
