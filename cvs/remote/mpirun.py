"""Starting one program on many nodes through Open MPI's mpirun."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath
from secrets import token_hex

from cvs.config import Cluster
from cvs.config.launcher import LauncherSettings
from cvs.remote import leash
from cvs.remote.fleet import Fleet
from cvs.remote.result import Result


@dataclass(frozen=True)
class Launch:
    nodes: Sequence[str]
    """The first one runs mpirun, and must be able to log in to the others."""
    processes_per_node: int
    program: Sequence[str]
    mpi: LauncherSettings
    env_script: str | None = None
    environment: Mapping[str, str] = field(default_factory=dict)

    def command(self, cluster: Cluster) -> str:
        slots = (f"{cluster.nodes[node].address}:{self.processes_per_node}" for node in self.nodes)
        words = [self.mpirun, "--allow-run-as-root", "--bind-to", "none"]
        words += ["-np", str(len(self.nodes) * self.processes_per_node), "--host", ",".join(slots)]
        for name, value in self._mca().items():
            words += ["--mca", name, value]
        for name in (leash.TOKEN_VARIABLE, *cluster.env_vars):
            words += ["-x", name]
        for name, value in {**self._ucx(), **self.environment}.items():
            words += ["-x", f"{name}={value}"]
        rank = shlex.split(self.in_environment("exec " + shlex.join(self.program)))
        return shlex.join(
            [*words, *self.mpi.extra_args, *(rank if self.env_script else self.program)]
        )

    @property
    def mpirun(self) -> str:
        if self.mpi.directory is None:
            return "mpirun"
        folder = PurePosixPath(self.mpi.directory)
        return str((folder if folder.name == "bin" else folder / "bin") / "mpirun")

    def in_environment(self, command: str) -> str:
        """A shell command that sees what a rank would see."""
        if self.env_script is None:
            return command
        return shlex.join(["bash", "-c", f". {shlex.quote(self.env_script)} >&2; {command}"])

    def _mca(self) -> dict[str, str]:
        mca = {"pml": "ucx" if self.mpi.pml == "ucx" else "ob1", "btl": "^openib,ofi,uct"}
        if self.mpi.interface:
            mca |= dict.fromkeys(("btl_tcp_if_include", "oob_tcp_if_include"), self.mpi.interface)
        return mca

    def _ucx(self) -> dict[str, str]:
        wanted = {"UCX_TLS": self.mpi.ucx_tls, "UCX_NET_DEVICES": self.mpi.ucx_devices}
        return {name: value for name, value in wanted.items() if value and self.mpi.pml == "ucx"}


def missing(fleet: Fleet, launch: Launch) -> list[tuple[Result, str]]:
    """What each node lacks for the launch. mpirun's own complaints seldom name the node."""
    program, script = launch.program[0], launch.env_script
    probes = {script: f"test -r {shlex.quote(script)}"} if script else {}
    probes[launch.mpirun] = _is_program(launch.mpirun)
    probes[program] = launch.in_environment(_is_program(program))
    lacking = []
    for results in fleet.probe(launch.nodes, probes).values():
        lacking += [(result, name) for name, result in results.items() if not result.ok][:1]
    return lacking


def run(fleet: Fleet, launch: Launch, timeout: float) -> Result:
    """Run the job. If a node is lost meanwhile, that is the result, under the node's name."""
    head, *others = launch.nodes
    token, command = token_hex(16), launch.command(fleet.cluster)
    # Ranks on the other nodes are not our children. A waiting job with the same token ends them.
    guarded = timeout + leash.GRACE_SECONDS
    waiting = dict.fromkeys(others, f"sleep {int(guarded)}")
    with (
        fleet.started(waiting, guarded, token=token) as guards,
        fleet.started({head: command}, timeout, token=token) as jobs,
    ):
        result = jobs[head].result()
    lost = next((guard.result() for guard in guards.values() if guard.result().unreachable), None)
    if lost and not result.ok:
        return replace(result, node=lost.node, problem=lost.problem, remedy=lost.remedy)
    return result


def _is_program(name: str) -> str:
    return f'found=$(command -v {shlex.quote(name)}) && test -x "$found"'
