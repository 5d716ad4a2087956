"""What --simulate adds to a host: stand-in tools, and the sysfs of hardware that it lacks."""

import ipaddress
import os
import pkgutil
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path

from cvs.config.platform import profiles
from cvs.lab import standins
from cvs.lab.hardware import Hardware, gpu_address
from cvs.lab.network import MANAGEMENT
from cvs.lab.slots import bridges, nic_address
from cvs.lab.spec import FOLDER, Lab, interface
from cvs.lab.standins import host_tools

Files = Iterator[tuple[str, str | Path]]

_VERSION = "1.0.0-simulated"
_BRIDGE = "0x060400"
_COUNTERS = ("counters/link_downed", "counters/port_rcv_errors", "counters/symbol_error")
_PROC = {"/proc/cmdline": "ro iommu=pt pci=realloc=off", "/proc/sys/kernel/numa_balancing": "0"}
_REPLACED = ("/sys/class", "/sys/bus/pci/devices", "/sys/kernel", "/sys/module", *_PROC)
# Where each driver shows that DCQCN is on, and how it marks its notifications.
_DCQCN = {
    "bnxt_en": {
        f"/sys/kernel/config/bnxt_re/{{device}}/ports/1/cc/{name}": value
        for name, value in {"ecn_enable": "0x1", "cc_mode": "0x1", "cnp_dscp": "0x30"}.items()
    },
    "mlx5_core": {"/sys/class/net/{net}/ecn/roce_np/cnp_dscp": "48"}
    | {
        f"/sys/class/net/{{net}}/ecn/{role}/enable/{priority}": "1"
        for role in ("roce_np", "roce_rp")
        for priority in range(8)
    },
}
_GPU_MODULES = {"rocm": "amdgpu", "cuda": "nvidia", "gaudi": "habanalabs"}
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
    for name, content in _files(lab, hardware, node, root):
        path = root / name.lstrip("/")
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, Path):
            path.symlink_to(content)
        else:
            path.write_text(f"{content}\n")
    host_tools.install(lab, hardware, node)
    return {place: root / place.lstrip("/") for place in _REPLACED if Path(place).exists()}


def _files(lab: Lab, hardware: Hardware, node: str, root: Path) -> Files:
    """Contents, or the targets of links."""
    yield from _PROC.items()
    module = _GPU_MODULES[profiles()[lab.simulate or ""].gpu_runtime or ""]
    yield f"/sys/module/{module}/version", _VERSION
    yield f"/sys/kernel/mm/memory_peers/{module}/version", _VERSION
    yield "/sys/class/dmi/id/bios_version", _VERSION
    for name in ("lo", MANAGEMENT):
        yield f"/sys/class/net/{name}", Path("/sys/devices/virtual/net", name)
    for slot in range(max(hardware.gpus, hardware.rails)):
        yield from _slot(hardware, slot, root, 8 if "pcie" in lab.planted(node, slot) else 16)
    for rail in lab.rails:
        yield from _nic(lab, hardware, rail)
        yield from _gids(lab, node, rail)


def _slot(hardware: Hardware, slot: int, root: Path, nic_lanes: int) -> Files:
    port, up, to_gpu, to_nic = bridges(slot)
    tree = {
        (port,): (_BRIDGE, "1022:14AB", "pcieport", 16),
        (port, up): (_BRIDGE, "1000:C030", "pcieport", 16),
        (port, up, to_gpu): (_BRIDGE, "1000:C030", "pcieport", 16),
        (port, up, to_nic): (_BRIDGE, "1000:C030", "pcieport", nic_lanes),
    }
    if slot < hardware.gpus:
        tree[port, up, to_gpu, gpu_address(slot)] = ("0x120000", hardware.gpu_pci_id, "gpu", 16)
    if slot < hardware.rails:
        card = ("0x020000", hardware.nic_pci_id, hardware.driver, nic_lanes)
        tree[port, up, to_nic, nic_address(slot)] = card
    for path, (pci_class, pci_id, driver, lanes) in tree.items():
        # The real /sys/devices must stay in view, so the links lead into the host's own folder.
        folder = f"sys/devices/pci{port[:7]}/{'/'.join(path)}"
        vendor, device = pci_id.lower().split(":")
        attributes = {
            "uevent": f"DRIVER={driver}\nPCI_ID={pci_id}\nPCI_SLOT_NAME={path[-1]}",
            "class": pci_class,
            "vendor": f"0x{vendor}",
            "device": f"0x{device}",
            "current_link_speed": "32.0 GT/s PCIe",
            "max_link_speed": "32.0 GT/s PCIe",
            "current_link_width": str(lanes),
            "max_link_width": "16",
            "numa_node": "0",
            "local_cpulist": ",".join(map(str, sorted(os.sched_getaffinity(0)))),
        }
        yield from ((f"{folder}/{name}", value) for name, value in attributes.items())
        yield f"/sys/bus/pci/devices/{path[-1]}", root / folder


def _nic(lab: Lab, hardware: Hardware, rail: int) -> Files:
    card, net = f"/sys/bus/pci/devices/{nic_address(rail)}", interface(rail)
    device = f"/sys/class/infiniband/{lab.device(rail)}"
    yield f"{card}/infiniband/{lab.device(rail)}", Path(device)
    yield f"{device}/device", Path(card)
    yield f"{device}/fw_ver", _VERSION
    yield f"{device}/ports/1/rate", f"{hardware.link_speed} Gb/sec (4X NDR)"
    yield f"{device}/ports/1/link_layer", "Ethernet"
    yield f"{card}/net/{net}", Path("/sys/class/net", net)
    for name, value in _DCQCN.get(hardware.driver, {}).items():
        yield name.format(device=lab.device(rail), net=net), value
    for counter in _COUNTERS:
        yield f"{device}/ports/1/{counter}", "0"
    yield f"/sys/class/net/{net}/speed", str(hardware.link_speed * 1000)
    for attribute in _REAL_ATTRIBUTES:
        yield f"/sys/class/net/{net}/{attribute}", Path("/sys/devices/virtual/net", net, attribute)


def _gids(lab: Lab, node: str, rail: int) -> Files:
    """As the kernel lays them out: v1 and v2 for the link-local address, then for the IPv4 one."""
    port = f"/sys/class/infiniband/{lab.device(rail)}/ports/1"
    number = int(ipaddress.IPv4Address(lab.address(node, rail)))
    groups = f"{number >> 16:04x}:{number & 0xFFFF:04x}"
    for index in range(4):
        prefix = "fe80:0000:0000:0000:0200:00ff" if index < 2 else "0000:0000:0000:0000:0000:ffff"
        yield f"{port}/gids/{index}", f"{prefix}:{groups}"
        yield f"{port}/gid_attrs/types/{index}", "RoCE v2" if index % 2 else "IB/RoCE v1"
        yield f"{port}/gid_attrs/ndevs/{index}", interface(rail)
    yield f"{port}/gids/4", ":".join(["0000"] * 8)
