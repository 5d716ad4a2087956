"""Stand-ins for tools that need GPUs or RDMA cards. Their numbers are invented, and say so.

Each module has `programs(lab)`, the names under which it is installed in that lab.
"""

import sys
from pathlib import Path

from cvs.lab.spec import interface
from cvs.results.findings import SIMULATED_STAMP


def stamp() -> None:
    print(f"{SIMULATED_STAMP}: this is a stand-in, not the real tool", file=sys.stderr)


def has_carrier(rail: int) -> bool:
    try:
        return Path("/sys/class/net", interface(rail), "carrier").read_text().strip() == "1"
    except OSError:  # As when the interface is switched off.
        return False
