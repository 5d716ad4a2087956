"""PCI addresses in a simulated host."""


def bridges(slot: int) -> tuple[str, str, str, str]:
    """Each GPU shares a switch with a NIC: the root port, then the switch's three ports."""
    bus = 0x10 * (slot + 1)
    root, up, down = (f"0000:{bus + step:02x}" for step in range(3))
    return f"{root}:01.1", f"{up}:00.0", f"{down}:00.0", f"{down}:01.0"


def nic_address(rail: int) -> str:
    return f"0000:{0x10 * (rail + 1) + 6:02x}:00.0"
