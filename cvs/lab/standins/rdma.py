"""`rdma link`, showing the real state of the host's rails."""

import sys

from cvs.lab import spec
from cvs.lab.standins import has_carrier, stamp


def programs(lab: spec.Lab) -> list[str]:
    return ["rdma"]


def main(arguments: list[str]) -> int:
    stamp()
    if arguments not in (["link"], ["link", "show"]):
        print(f"Unknown parameter '{' '.join(arguments)}'.", file=sys.stderr)
        return 1
    lab = spec.running()
    for rail in lab.rails:
        state = (
            "ACTIVE physical_state LINK_UP" if has_carrier(rail) else "DOWN physical_state DISABLED"
        )
        print(f"link {lab.device(rail)}/1 state {state} netdev {spec.interface(rail)} ")
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[2:]))
