"""Real SSH and real Open MPI, with the stand-in for rccl-tests."""

from pathlib import Path

from unittests.support import ROOT
from unittests.support.commands import in_lab, results, statuses, suspects

LAB = "--nodes 2 --simulate mi300x"


def test_the_command_of_amds_guide_passes_from_the_checkout(tmp_path):
    ran = in_lab(
        LAB,
        f"cd {ROOT} && pytest -vvv --log-file={tmp_path}/test.log -s"
        " ./tests/rccl/rccl_multinode_cvs.py"
        " --cluster_file $CLUSTER_FILE --config_file input/config_file/rccl/rccl_config.json"
        f" --html={tmp_path}/out/rccl.html --capture=tee-sys --self-contained-html"
        " -p no:cacheprovider",
    )
    assert (ran.status, "PASS (SIMULATED)" in ran.output) == (0, True)
    assert "SIMULATED" in Path("out/rccl.html").read_text()
    assert "mpirun" in Path("test.log").read_text()


def test_stand_ins_stamp_their_results_whatever_the_cluster_file_says():
    script = (
        "sed s/true/false/ $CLUSTER_FILE >c.json; cvs run rdma rccl --cluster_file c.json --out out"
    )
    assert in_lab(LAB, script).status == 0
    assert results()["simulated"]


def test_a_slow_link_fails_the_platforms_limit():
    assert in_lab(f"{LAB} --fault slow:node02:rail3", "cvs run rccl --out out").status == 1
    assert "below the limit of 304 GB/s" in results()["checks"][0]["message"]


def test_a_dead_link_is_one_suspect_in_every_family():
    assert in_lab(f"{LAB} --fault dead:node02:bnxt_re3", "cvs run rdma rccl --out out").status == 1
    assert suspects(results()) == [("nic", "node02 bnxt_re3")]
    assert statuses(results())["test_bus_bandwidth[all_reduce-float-node[01-02]]"] == "failed"


def test_a_missing_binary_and_an_unreachable_node_are_named(write):
    script = write("env.sh", '[ "$(uname -n)" != node02 ] || PATH=/usr/bin:/bin')
    write("config.json", {"rccl": {"env_source_script": str(script)}})
    in_lab(
        LAB,
        "cvs run rccl --config_file config.json --out missing;"
        "ip -n node02 addr flush eth0; ip neigh flush all; cvs run rccl --out unreachable",
    )
    for out, words in (("missing", "all_reduce_perf is missing"), ("unreachable", "unreachable")):
        found = results(out)
        assert (found["verdict"], suspects(found)) == ("incomplete", [("node", "node02")])
        assert found["checks"][0]["message"].startswith(f"node02: {words}")


def test_ranks_that_hang_are_ended_on_every_node(write, tmp_path):
    hang = (
        "#!/bin/sh\ntrap '' TERM; echo >>"
        + str(tmp_path / "started")
        + "; setsid sleep 86399 & wait"
    )
    folder = write("bin/all_reduce_perf", hang).parent
    section = {
        "rccl_test_params": {"rccl_tests_dir": str(folder)},
        "cvs_params": {"cvs_exec_timeout": 6},
    }
    write("config.json", {"rccl": section})
    script = "cvs run rccl --config_file config.json --out out;"
    script += "! grep -ls '8639[9]' /proc/[0-9]*/cmdline | grep ."
    assert in_lab(LAB, script).status == 0
    assert len(Path("started").read_text()) == 16
    assert "timed out after 6 s" in results()["checks"][0]["message"]


def test_the_stand_in_refuses_what_the_real_tool_refuses():
    tool = "/run/cvs-lab/bin/all_reduce_perf"
    ran = in_lab("--nodes 1 --simulate mi300x", f"{tool} -Q 1; echo $?; {tool} -b x; echo $?")
    assert [line.split()[0] for line in ran.output.splitlines()] == [
        "invalid",
        "USAGE:",
        "0",
        "invalid",
        "255",
    ]
