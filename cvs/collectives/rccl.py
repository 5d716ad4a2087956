"""Running rccl-tests or nccl-tests on a group of nodes."""

import logging
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

from cvs.collectives import sweep
from cvs.config import Cluster, Config, Platform
from cvs.errors import NotApplicable
from cvs.host import Testbed
from cvs.remote import mpirun
from cvs.results import Findings, Limit, Suspect
from cvs.text import fold
from cvs.tools import nccl_tests

progress = logging.getLogger("cvs.progress")

_USUAL_GPUS = 8


@dataclass(frozen=True)
class Trial:
    collective: str
    data_type: str
    nodes: tuple[str, ...]

    def __str__(self) -> str:
        return f"{self.collective}-{self.data_type}-{fold(self.nodes)}"


@dataclass(frozen=True)
class Group:
    nodes: tuple[str, ...]

    def __str__(self) -> str:
        return fold(self.nodes)


def left_out(cluster: Cluster, config: Config) -> list[Group]:
    rest = tuple(cluster.nodes)[config.rccl.group_size :]
    return [Group(rest)] if rest else []


def trials(cluster: Cluster, config: Config) -> list[Trial]:
    settings = config.rccl
    group = tuple(cluster.nodes)[: settings.group_size]
    return [
        Trial(name, kind, group) for name in settings.collectives for kind in settings.data_types
    ]


def launch(trial: Trial, config: Config, platform: Platform) -> mpirun.Launch:
    settings = config.rccl
    program = str(PurePosixPath(settings.tests_dir or "", f"{trial.collective}_perf"))
    gpus = platform.gpus or _USUAL_GPUS
    return mpirun.Launch(
        trial.nodes,
        settings.processes_per_node or max(gpus // settings.sweep.gpus_per_process, 1),
        [program, *nccl_tests.arguments(settings.sweep, trial.data_type)],
        settings.mpi,
        settings.env_script,
    )


def limits(trial: Trial, config: Config, platform: Platform) -> dict[int, Limit]:
    """By size: the user's, else the platform's at the largest size of the sweep."""
    if own := config.rccl.limits.get(trial.collective):
        return own
    scope = ".one_node" if len(trial.nodes) == 1 else ""
    limit = platform.limits.get(f"rccl.{trial.collective}{scope}")
    return {config.rccl.sweep.sizes[-1]: limit} if limit else {}


def run(testbed: Testbed, trial: Trial) -> Findings:
    config, findings = testbed.config, Findings()
    facts = testbed.inventory(trial.nodes)
    platform = testbed.platform(trial.nodes)
    identified = testbed.cluster.platform or any(node.reached for node in facts.values())
    if identified and platform.collectives not in ("rccl", "nccl") and "rccl" not in config.written:
        raise NotApplicable("no AMD or NVIDIA GPU platform, and no rccl section in the config")
    for node in facts.values():
        findings.add(node.unread())
    if findings.gaps:
        return findings

    job = launch(trial, config, platform)
    head = trial.nodes[0]
    interface = facts[head].interface_of(testbed.cluster.nodes[head].address)
    if not job.mpi.interface and all(interface in node.interfaces for node in facts.values()):
        job = replace(job, mpi=replace(job.mpi, interface=interface))
    if (findings := _missing(testbed, job)).gaps:
        return findings

    with testbed.shared.exclusive(trial.nodes):
        progress.info("Running %s on %s", trial.collective, fold(trial.nodes))
        result = mpirun.run(testbed.fleet, job, config.rccl.timeout)
    expected = sweep.Expected(
        collective=trial.collective,
        data_type=trial.data_type,
        hostnames={name: node.hostname for name, node in facts.items()},
        ranks_per_node=job.processes_per_node * config.rccl.sweep.gpus_per_process,
        sizes=config.rccl.sweep.sizes,
        limits=limits(trial, config, platform),
    )
    return sweep.judge(result, expected)


def _missing(testbed: Testbed, job: mpirun.Launch) -> Findings:
    findings = Findings()
    for result, name in mpirun.missing(testbed.fleet, job):
        findings.attach(result)
        if result.problem:
            findings.gap(f"{result.node}: {result.problem}", result.suspect)
            continue
        key = {job.mpirun: "mpi_dir", job.env_script: "env_source_script"}.get(
            name, "rccl_tests_dir"
        )
        remedy = f"Install it on this node, or correct {key} in the config file."
        suspect = Suspect(kind="node", node=result.node, cause=f"{name} is missing", remedy=remedy)
        findings.gap(f"{result.node}: {name} is missing", suspect)
    return findings
