"""Plant a slow NIC in a lab of four hosts, find it with real traffic, and write the report.

The run fails, as it should. The demo exits 0 only if it named exactly the planted NIC.
"""

import argparse
import sys

from cvs.cli import arguments
from cvs.lab import sandbox, spec
from cvs.results import store

_NODE, _NIC = "node03", "rail1"
_FAULT = f"slow:{_NODE}:{_NIC}"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_out(parser)


def main(options: argparse.Namespace) -> int:
    lab, out = spec.Lab().with_faults([_FAULT]), arguments.out_folder(options)
    print(
        f"A lab of {lab.node_count} hosts with two {lab.megabits} Mb/s rails each. "
        f"{_NODE} {_NIC} is slowed to a quarter, which the checks are not told.\n",
        flush=True,
    )
    command = [sys.executable, "-m", "cvs", "run", "fabric", "--out", str(out)]
    status = sandbox.run(lab, command, {"CVS_LAB_COMMAND": f"cvs lab --fault {_FAULT} --"})
    if status not in (0, 1):
        return status
    named = [(suspect.kind, suspect.part) for suspect in store.load(out).suspects]
    if named == [("nic", f"{_NODE} {_NIC}")]:
        print(f"\nThe demo worked: cvs named {_NODE} {_NIC}, and nothing else.")
        return 0
    print(f"\nThe demo failed: cvs named {', '.join(part for _, part in named) or 'nothing'}.")
    return 1
