"""The `rccl` section of the config file. Nothing past this module knows ROCm/cvs's shapes."""

from dataclasses import dataclass
from typing import Any

from cvs.config import scalars
from cvs.config.cluster import Cluster
from cvs.config.document import Document
from cvs.config.launcher import LauncherSettings, launcher_settings
from cvs.results import Limit

# AMD's guide advises the whole cluster or sixteen nodes, whichever is smaller.
LARGEST_DEFAULT_GROUP = 16


@dataclass(frozen=True)
class Sweep:
    first_size: int
    last_size: int
    factor: int
    warmups: int
    iterations: int
    cycles: int
    data_checks: int
    gpus_per_process: int
    collective_timeout: int | None

    @property
    def sizes(self) -> list[int]:
        sizes = [self.first_size]
        while sizes[-1] * self.factor <= self.last_size:
            sizes.append(sizes[-1] * self.factor)
        return sizes


@dataclass(frozen=True)
class RcclSettings:
    group_size: int
    processes_per_node: int | None
    mpi: LauncherSettings
    env_script: str | None
    tests_dir: str | None
    collectives: tuple[str, ...]
    data_types: tuple[str, ...]
    sweep: Sweep
    timeout: float
    limits: dict[str, dict[int, Limit]]
    """Least bus bandwidth in GB/s, by collective and size."""


def settings(file: Document, cluster: Cluster) -> RcclSettings:
    section = file.data["rccl"]
    mpi, test = section["mpi_params"], section["rccl_test_params"]
    group_size = mpi.get("no_of_nodes", min(len(cluster.nodes), LARGEST_DEFAULT_GROUP))
    if group_size > len(cluster.nodes):
        problem = f"asks for {group_size} nodes, and the cluster file lists {len(cluster.nodes)}"
        raise file.refuse(("rccl", "mpi_params", "no_of_nodes"), f"{problem}; leave it out")
    script = section.get("env_source_script", "None")
    return RcclSettings(
        group_size=group_size,
        processes_per_node=mpi.get("no_of_local_ranks"),
        mpi=launcher_settings(mpi),
        env_script=None if script.lower() == "none" else script,
        tests_dir=test.get("rccl_tests_dir"),
        collectives=tuple(dict.fromkeys(map(_collective, test["rccl_collective"]))),
        data_types=tuple(dict.fromkeys(test["data_types"])),
        sweep=_sweep(file, test),
        timeout=section["cvs_params"]["cvs_exec_timeout"],
        limits=_limits(file, section),
    )


def _collective(program: str) -> str:
    return program.removesuffix("_perf")


def _sweep(file: Document, test: dict[str, Any]) -> Sweep:
    if test["start_msg_size"] > test["end_msg_size"]:
        key = ("rccl", "rccl_test_params", "start_msg_size")
        raise file.refuse(key, "is above end_msg_size; lower it")
    return Sweep(
        first_size=test["start_msg_size"],
        last_size=test["end_msg_size"],
        factor=test["step_function"],
        warmups=test["warmup_iterations"],
        iterations=test["no_of_iterations"],
        cycles=test["no_of_cycles"],
        data_checks=test["check_iteration_count"],
        gpus_per_process=test["threads_per_gpu"],
        collective_timeout=test.get("rccl_timeout"),
    )


def _limits(file: Document, section: dict[str, Any]) -> dict[str, dict[int, Limit]]:
    tolerance = section["cvs_params"]["tolerance"]
    source = f"config file, less {tolerance:g}%" if tolerance else "config file"
    limits: dict[str, dict[int, Limit]] = {}
    for program, table in section["results"].items():
        key = ("rccl", "results", program)
        if program not in section["rccl_test_params"]["rccl_collective"]:
            file.not_acted_on(key, "that program is not in rccl_collective")
        for written, least in table.get("bus_bw", {}).items():
            try:
                size = int(scalars.parse(written, "bytes"))
            except ValueError as error:
                raise file.refuse((*key, "bus_bw", written), str(error)) from None
            limit = Limit(min=least * (1 - tolerance / 100), source=source)
            limits.setdefault(_collective(program), {})[size] = limit
    return limits


def from_upstream(file: Document) -> None:
    """Rewrite ROCm/cvs's shapes into ours, before the schema sees them."""
