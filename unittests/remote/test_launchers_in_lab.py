"""Real Open MPI 4 and 5, MPICH and Slurm."""

import json
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from unittests.support import ROOT
from unittests.support.commands import in_lab
from unittests.support.slurm import in_allocation

HERE = Path(__file__).parent
DRIVER = f"PYTHONPATH={ROOT} {sys.executable} {HERE / 'launch_in_lab.py'}"
RANKS = [f"{rank}/4 node0{2 - rank // 2} $(id) a b" for rank in range(4)]
# The image is the host's own files, and node01 lacks the one named absent.
DOCKER = """#!/bin/sh
while [ "$2" != -s ]; do shift; done
[ "$1 $(uname -n)" != "absent node01" ] || { echo no such image >&2; exit 125; }
shift; exec sh "$@"
"""
# The real srun, without the flags that the plugin would take.
PYXIS = """#!/bin/sh
for word; do shift; case $word in --container-*) ;; *) set -- "$@" "$word" ;; esac; done
exec /usr/bin/srun "$@"
"""
HANG = ["sh", "-c", "trap '' TERM; echo started; setsid sleep 863''99 & wait"]


@pytest.fixture(scope="module")
def mpis(tmp_path_factory):
    """For each MPI, a job of the test program built with it."""
    folders = {"openmpi5": Path(sysconfig.get_path("scripts")).parent}
    for name, debian in (("openmpi4", "openmpi"), ("mpich", "mpich")):
        folders[name] = tmp_path_factory.mktemp(name)
        (folders[name] / "bin").mkdir()
        for tool in ("mpirun", "mpicc"):
            (folders[name] / "bin" / tool).write_text(
                f'#!/bin/sh\nexec /usr/bin/{tool}.{debian} "$@"\n'
            )
            (folders[name] / "bin" / tool).chmod(0o755)
    jobs = {}
    for name, folder in folders.items():
        program = tmp_path_factory.mktemp("built") / "ranks"
        subprocess.run([folder / "bin/mpicc", HERE / "ranks.c", "-o", program], check=True)
        jobs[name] = {"program": [str(program)], "mpi_dir": str(folder)}
    return jobs


def done():
    found = json.loads(Path("done.json").read_text())
    print(*({name: job | {"command": ""}} for name, job in found.items()), sep="\n")
    return found


def assert_ran_over_the_rail(job):
    assert (job["reason"], job["lines"]) == ("", RANKS)
    assert job["on_rail"] >= 8 << 20
    assert "not_for_ps" not in job["command"] and "[hidden]" not in job["command"]


def assert_ended_everywhere(job):
    assert (job["problem"], job["left"]) == ("timed out after 5 s", [])
    assert job["lines"].count("started") == 4


def test_every_mpirun_places_ranks_in_order_and_sends_over_the_rail(write, mpis):
    docker = write("bin/docker", DOCKER).parent
    keys = {"container": {"image": "a"}, "env_vars": {"SITE": "a b", "PATH": f"{docker}:$PATH"}}
    contained = mpis["openmpi4"] | {"keys": keys}
    no_image = contained | {"keys": keys | {"container": {"image": "absent"}}}
    hang = mpis["mpich"] | {"program": HANG, "timeout": 5}
    write("jobs.json", mpis | {"docker": contained, "no image": no_image, "hang": hang})
    assert in_lab("--nodes 2", DRIVER).status == 0
    found = done()
    assert_ended_everywhere(found.pop("hang"))
    lacking = found.pop("no image")
    assert (lacking["node"], "no such image" in lacking["problem"]) == ("node01", True)
    for job in found.values():
        assert_ran_over_the_rail(job)


def test_in_an_allocation_every_mpi_starts_by_srun_and_by_mpirun_without_ssh(write, mpis):
    relayed = {
        f"{name} relayed": job | {"keys": {"srun_mpi": "mpirun"}} for name, job in mpis.items()
    }
    keys = {"container": {"runtime": "pyxis", "image": "a"}}
    keys["env_vars"] = {"SITE": "a b", "PATH": f"{write('bin/srun', PYXIS).parent}:$PATH"}
    by_srun = mpis | {"pyxis": mpis["mpich"] | {"keys": keys}}
    write("jobs.json", by_srun | relayed | {"hang": {"program": HANG, "timeout": 5}})
    assert in_allocation(2, f"rm /run/cvs-lab/user_key; {DRIVER}").status == 0
    found = done()
    assert_ended_everywhere(found.pop("hang"))
    for name, job in found.items():
        assert_ran_over_the_rail(job)
        assert (" srun " in job["command"]) == (name in by_srun)
