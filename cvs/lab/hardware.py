"""The hardware that a simulated lab pretends to have."""

from functools import cache
from pathlib import Path

import msgspec

_FOLDER = Path(__file__).with_name("simulated")


class Hardware(msgspec.Struct, frozen=True):
    """What the stand-ins pretend a node has. One file in simulated/ each."""

    rails: int
    rdma_device: str
    driver: str
    nic_pci_id: str
    link_speed: int
    gpu: str
    gpus: int
    gpu_pci_id: str
    bus_bandwidth: dict[str, float]


@cache
def simulated(platform: str) -> Hardware:
    return msgspec.json.decode((_FOLDER / f"{platform}.json").read_bytes(), type=Hardware)


def platforms() -> list[str]:
    return sorted(file.stem for file in _FOLDER.glob("*.json"))


def gpu_address(index: int) -> str:
    return f"0000:{0x10 * (index + 1) + 5:02x}:00.0"
