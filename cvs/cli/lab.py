"""Run a command beside a cluster made of namespaces on this machine, with $CLUSTER_FILE set.

The lab needs no root, has no route out, and ends with the command. For example:
  cvs lab --fault slow:node03:rail1 -- cvs run fabric
  cvs lab --simulate mi300x -- cvs run --config_file my_config.json
"""

import argparse
import os
import shlex

from cvs.errors import InputError
from cvs.lab import hardware, sandbox, spec


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "faults:\n" + "\n".join(
        f"  {kind:14} {what}" for kind, what in spec.FAULTS.items()
    )
    parser.add_argument("--nodes", type=int, default=4, metavar="N", help="hosts (default: 4)")
    parser.add_argument(
        "--leaves",
        type=int,
        default=1,
        metavar="N",
        help="leaf switches under a spine (default: 1)",
    )
    parser.add_argument(
        "--fault",
        action="append",
        default=[],
        metavar="KIND:WHERE",
        help="WHERE is node03:rail1, node03 (all of its links) or leaf2; may be repeated",
    )
    parser.add_argument(
        "--simulate",
        type=str.lower,
        choices=hardware.platforms(),
        help="add stand-ins for this platform's GPU and RDMA tools",
    )
    parser.add_argument(
        "command", nargs=argparse.REMAINDER, metavar="-- COMMAND", help="default: a shell"
    )


def main(options: argparse.Namespace) -> int:
    if not 1 <= options.nodes <= spec.MOST_NODES:
        raise InputError(f"--nodes must be from 1 to {spec.MOST_NODES}")
    if not 1 <= options.leaves <= options.nodes:
        raise InputError("--leaves must be from 1 to the number of nodes")
    lab = spec.Lab(node_count=options.nodes, leaf_count=options.leaves, simulate=options.simulate)
    command = options.command[1:] if options.command[:1] == ["--"] else options.command
    ours = options.words[: len(options.words) - len(options.command)]
    # The lab is gone by the time its summary is read, so a rerun has to start it again.
    again = (
        {"CVS_LAB_COMMAND": shlex.join(["cvs", *ours, "--"])}
        if command[:1] in (["cvs"], ["pytest"])
        else {}
    )
    return sandbox.run(
        lab.with_faults(options.fault), command or [os.environ.get("SHELL", "sh")], again
    )
