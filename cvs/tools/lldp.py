"""lldpd's view of which switch is at the other end of each interface."""

import re

COMMAND = "lldpctl -f keyvalue | grep -F .chassis.name="

_NAME = re.compile(r"^lldp\.(\S+)\.chassis\.name=(\S.*?)\s*$", re.MULTILINE)


def parse(text: str) -> dict[str, set[str]]:
    """Interface to its neighbours; a NIC's own firmware may be one beside the switch."""
    neighbours: dict[str, set[str]] = {}
    for interface, name in _NAME.findall(text):
        neighbours.setdefault(interface, set()).add(name)
    return neighbours
