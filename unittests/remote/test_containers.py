"""The container wrapper, against stand-ins that treat variables and processes as the tools do."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path
from secrets import randbelow

import pytest

from cvs.config.cluster import cluster_from
from cvs.config.container import Container
from cvs.config.launcher import LauncherSettings
from cvs.remote import Fleet, container, mpirun
from unittests.support.processes import eventually, running

# Like a daemon's child, what Docker runs has neither our session nor our token, and sees stdin
# close when the client dies. Each tool gives its command the image's PATH.
RUNTIME = f"""#!{sys.executable}
import json, os, subprocess, sys
tool, words = os.path.basename(sys.argv[0]), sys.argv[1:]
with open(os.environ["HOME"] + "/called.json", "w") as file:
    json.dump(words, file)
option = lambda flag: [word.partition("=")[2] for word in words if word.startswith(flag + "=")]
names = option("--env") + ",".join(option("--container-env")).split(",")
inside = {{name: os.environ[name] for name in names if name in os.environ}}
inside |= {{k[13:]: v for k, v in os.environ.items() if k.startswith("APPTAINERENV_")}}
inside.setdefault("PATH", "/image/bin:/usr/bin:/bin")
if tool != "docker":
    os.execve("/bin/sh", words[-3:], inside)
assert "--interactive" in words and words[-3] == "-s"
shell = ["/bin/sh", "-s", "daemon" + words[-2], words[-1]]
with subprocess.Popen(shell, env=inside, stdin=subprocess.PIPE, start_new_session=True) as child:
    child.stdin.write(os.read(0, 1 << 16))
    child.stdin.flush()
    sys.exit(child.wait())
"""
NODE = "localhost"
RUNTIMES = [
    Container(image="site/tools:1", volumes=("/opt/a b", "/x:/y:ro"), args=("--shm-size=1g",)),
    Container(name="tools"),
    Container(runtime="apptainer", image="/images/tools.sif", volumes=("/x:/y:ro",)),
    Container(runtime="pyxis", image="site/tools:1", volumes=("/opt",)),
]
KEYS = {"transport": "local", "node_dict": {NODE: {}}}
KEYS["env_vars"] = {"PATH": "/site/bin:$PATH", "ODD": "$(id) 'a'", "HF_TOKEN": "hf_secret_2"}


@pytest.fixture
def fleet(write, monkeypatch):
    for tool in ("docker", "apptainer", "srun"):
        folder = write(f"bin/{tool}", RUNTIME).parent
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")
    with closing(Fleet(cluster_from(KEYS, Path("cluster.json")))) as fleet:
        yield fleet


def called():
    return json.loads(Path("called.json").read_text())


@pytest.fixture
def brood():
    word = f"700.{randbelow(10**9)}"
    sleep = f"sleep {word[:4]}''{word[4:]}"
    return f"(trap '' TERM; exec {sleep}) & setsid {sleep} & echo started; wait", word


@pytest.mark.parametrize("inside", RUNTIMES, ids=["run", "exec", "apptainer", "pyxis"])
def test_variables_streams_and_status_pass_and_no_secret_is_an_argument(fleet, inside):
    command = 'cat; echo "$PATH"; echo "$ODD" ${#HF_TOKEN} "$OWN" "$NOT"; echo err >&2; exit 3'
    wrapped = container.wrap(fleet.cluster, command, ["OWN"], inside)
    with fleet.started({NODE: wrapped}, 60, environment={"OWN": "own_secret", "NOT": "x"}) as jobs:
        result = jobs[NODE].result()
    path, rest = result.stdout.splitlines()
    assert path.startswith("/site/bin:/image/bin:")
    assert (rest, result.stderr, result.exit_status) == ("$(id) 'a' 11 own_secret ", "err\n", 3)
    assert "_secret" not in " ".join(called())


def test_the_command_lines(fleet):
    expected = [
        {"run", "--rm", "--network=host", "--volume=/opt/a b:/opt/a b", "--shm-size=1g"},
        {"exec", "tools"},
        {"exec", "--no-eval", "--bind=/x:/y:ro", "/images/tools.sif"},
        {"--overlap", "--container-image=site/tools:1", "--container-env=CVS_JOB,ODD,HF_TOKEN"},
    ]
    for inside, words in zip(RUNTIMES, expected, strict=True):
        assert fleet.run(NODE, container.wrap(fleet.cluster, "true", container=inside), 60).ok
        assert words <= set(called())


def test_what_docker_runs_ends_at_the_deadline(fleet, brood):
    command, word = brood
    wrapped = container.wrap(fleet.cluster, command, container=RUNTIMES[0])
    with fleet.started({NODE: wrapped}, 4) as jobs:
        assert jobs[NODE].wait_for("started", time.monotonic() + 30)
        assert jobs[NODE].result().problem == "timed out after 4 s"
    eventually(lambda: not running(word), 10)


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL], ids=["ctrl-c", "kill-9"])
def test_what_docker_runs_dies_with_the_controller(fleet, write, brood, ending):
    command, word = brood
    program = f"""
from cvs.config import load_cluster
from cvs.remote import Fleet, container
cluster = load_cluster({str(write("cluster.json", KEYS | {"container": {"image": "tools"}}))!r})
Fleet(cluster).run({NODE!r}, container.wrap(cluster, {command!r}), 600)
"""
    started = [sys.executable, write("controller.py", program)]
    with subprocess.Popen(started, stderr=subprocess.DEVNULL) as controller:
        eventually(lambda: len(running(word)) == 2)
        controller.send_signal(ending)
    eventually(lambda: not running(word), 10)


def test_two_commands_of_one_job_do_not_end_each_other(fleet):
    slow, quick = (
        container.wrap(fleet.cluster, command, container=RUNTIMES[1])
        for command in ("until [ -e go ]; do sleep 0.1; done; echo alive", "true")
    )
    result = fleet.run(NODE, f"{slow} & sleep 0.5; {quick}; touch go; wait $!", 60)
    assert result.stdout == "alive\n"


def test_a_container_that_does_not_start_is_what_is_missing(fleet, write):
    write("bin/docker", "#!/bin/sh\necho 'Unable to find image' >&2; exit 125")
    cluster = cluster_from(KEYS | {"container": {"image": "tools"}}, Path("cluster.json"))
    with closing(Fleet(cluster)) as own:
        [(result, name)] = mpirun.missing(own, mpirun.Launch([NODE], 1, ["x"], LauncherSettings()))
    assert (name, result.reason) == ("the container tools", "exit status 125: Unable to find image")
