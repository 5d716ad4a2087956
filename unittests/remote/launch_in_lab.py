"""Runs inside a lab: starts the jobs of jobs.json, and writes what came of each to done.json."""

import json
import os
import subprocess
from contextlib import closing
from pathlib import Path

from cvs.config import allocation
from cvs.config.cluster import cluster_from
from cvs.config.launcher import LauncherSettings
from cvs.remote import Fleet, mpirun
from unittests.support.processes import running

RAIL = "rail1"


def received(node):
    shown = subprocess.check_output(["ip", "-n", node, "-j", "-s", "link", "show", RAIL])
    return json.loads(shown)[0]["stats64"]["rx"]["bytes"]


def start(program, mpi_dir=None, keys=None, timeout=90):
    written = json.loads(Path(os.environ["CLUSTER_FILE"]).read_text())
    written |= {"env_vars": {"SITE": "a b"}} | (keys or {})
    cluster = cluster_from(written, Path("cluster.json"), allocation.nodes())
    mpi = LauncherSettings(mpi_dir, "native", "eth0", data_interfaces=(RAIL,))
    own = {"OWN": "$(id)", "MY_TOKEN": "not_for_ps"}
    launch = mpirun.Launch(["node02", "node01"], 2, program, mpi, environment=own)
    before = received("node01")
    with closing(Fleet(cluster)) as fleet:
        result = mpirun.run(fleet, launch, timeout)
    return {
        "command": result.command,
        "lines": sorted(result.stdout.splitlines()),
        "node": result.node,
        "problem": result.problem,
        "reason": "" if result.ok else f"{result.reason}\n{result.stderr}",
        "on_rail": received("node01") - before,
        "left": running("86399"),
    }


if __name__ == "__main__":
    jobs = json.loads(Path("jobs.json").read_text())
    Path("done.json").write_text(json.dumps({name: start(**job) for name, job in jobs.items()}))
