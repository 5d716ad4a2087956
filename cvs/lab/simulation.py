"""What --simulate adds to a host: stand-in tools, and the sysfs of hardware that it lacks."""

import pkgutil
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path

from cvs.lab import standins
from cvs.lab.hardware import Hardware, gpu_address
from cvs.lab.network import MANAGEMENT
from cvs.lab.spec import FOLDER, Lab, interface

_REPLACED = ("/sys/class", "/sys/bus/pci/devices")
_REAL_ATTRIBUTES = (
    "address",
    "carrier",
    "carrier_changes",
    "ifindex",
    "mtu",
    "operstate",
    "statistics",
)


def programs(lab: Lab) -> dict[str, str]:
    """Program name to the module that stands in for it."""
    if not lab.simulate:
        return {}
    names = (found.name for found in pkgutil.iter_modules(standins.__path__, "cvs.lab.standins."))
    return {program: name for name in names for program in import_module(name).programs(lab)}


def mounts(lab: Lab, node: str) -> dict[str, Path]:
    """Write the host's files, and return the places that they are to cover."""
    if (hardware := lab.hardware) is None:
        return {}
    root = FOLDER / node / "root"
    for name, content in _files(lab, hardware):
        path = root / name.lstrip("/")
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, Path):
            path.symlink_to(content)
        else:
            path.write_text(f"{content}\n")
    return {place: root / place.lstrip("/") for place in _REPLACED}


def _files(lab: Lab, hardware: Hardware) -> Iterator[tuple[str, str | Path]]:
    """Contents, or the targets of links."""
    for name in ("lo", MANAGEMENT):
        yield f"/sys/class/net/{name}", Path("/sys/devices/virtual/net", name)
    for gpu in range(hardware.gpus):
        yield f"/sys/bus/pci/devices/{gpu_address(gpu)}/uevent", f"PCI_ID={hardware.gpu_pci_id}"
    for rail in lab.rails:
        address, net = f"0000:{0x10 * (rail + 1) + 6:02x}:00.0", interface(rail)
        card, device = (
            f"/sys/bus/pci/devices/{address}",
            f"/sys/class/infiniband/{lab.device(rail)}",
        )
        yield (
            f"{card}/uevent",
            f"DRIVER={hardware.driver}\nPCI_ID={hardware.nic_pci_id}\nPCI_SLOT_NAME={address}",
        )
        yield f"{device}/device", Path(card)
        yield f"{device}/ports/1/rate", f"{hardware.link_speed} Gb/sec (4X NDR)"
        yield f"{device}/ports/1/link_layer", "Ethernet"
        yield f"/sys/class/net/{net}/speed", str(hardware.link_speed * 1000)
        for attribute in _REAL_ATTRIBUTES:
            yield (
                f"/sys/class/net/{net}/{attribute}",
                Path("/sys/devices/virtual/net", net, attribute),
            )
