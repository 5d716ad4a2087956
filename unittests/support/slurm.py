"""A real Slurm cluster on the lab's hosts. It is made of plain processes, and ends with the lab."""

import shlex
import subprocess
from pathlib import Path

from cvs.lab.spec import CONTROLLER_ADDRESS
from unittests.support.commands import in_lab

# The lab has one user and no route out, so nothing needs munge.
_CONFIG = """\
ClusterName=lab
SlurmctldHost=localhost({controller})
SlurmUser=root
AuthType=auth/none
CredType=cred/none
MpiDefault=none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SlurmdParameters=config_overrides
MailProg=/bin/true
StateSaveLocation=/run/slurm/state
SlurmctldPidFile=/run/slurm/slurmctld.pid
SlurmctldLogFile={logs}/slurmctld.log
SlurmdSpoolDir=/run/slurm/%n
SlurmdPidFile=/run/slurm/%n.pid
SlurmdLogFile={logs}/%n.log
TmpFS=/run/slurm/%n
NodeName={nodes} CPUs=2
PartitionName=lab Nodes=ALL Default=YES
"""
# Slurm's daemons insist on setting their groups, and the lab's user namespace has only one.
_ONE_GROUP = "int setgroups() { return 0; } int initgroups() { return 0; }"
_START = """\
set -e
export SLURM_CONF={folder}/slurm.conf
export PATH=/run/cvs-lab/bin:$PATH  # Steps get this environment, and need the stand-ins.
mkdir -p /run/slurm/state
LD_PRELOAD={folder}/one_group.so slurmctld
for node in $(scontrol show hostnames {nodes}); do
  mkdir /run/slurm/$node
  lab-ssh $node "SLURM_CONF=$SLURM_CONF LD_PRELOAD={folder}/one_group.so slurmd" &
done
wait
set +e
"""


def in_allocation(nodes, script, lab_options="", salloc="", **options):
    """Run a shell script inside `salloc`, on a lab of that many nodes."""
    folder, names = Path("slurm").absolute(), f"node[01-{nodes:02}]"
    folder.mkdir(exist_ok=True)
    config = _CONFIG.format(controller=CONTROLLER_ADDRESS, logs=folder, nodes=names)
    (folder / "slurm.conf").write_text(config)
    (folder / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")  # Named, it is not looked for.
    build = ["gcc", "-shared", "-fPIC", "-xc", "-", "-o", folder / "one_group.so"]
    subprocess.run(build, input=_ONE_GROUP, text=True, check=True)
    start = _START.format(folder=folder, nodes=shlex.quote(names))
    job = (
        f"salloc --quiet --immediate=20 {salloc or f'--nodes={nodes}'} sh -c {shlex.quote(script)}"
    )
    return in_lab(f"--nodes {nodes} {lab_options}", start + job, **options)
