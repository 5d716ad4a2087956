"""Which of a node's NICs are its backend.

Declared names are taken as they are. Otherwise the backend is the commonest kind of RDMA card,
less the port of the default route, and other nodes show which ports are meant to be up. That is
how a healthy front-end port is kept from standing in for a dead backend one.
"""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

from cvs.config import Node
from cvs.host.inventory import Inventory, RdmaPort
from cvs.text import natural
from cvs.tools.ip import Interface

_VIRTUAL = re.compile(r"docker|br-|virbr|cni|flannel|cali|cilium|kube|tun|tap|wg|tailscale|usb")


@dataclass(frozen=True)
class Nic:
    """A NIC that the node should have. `port` and `interface` are None where it lacks them."""

    node: str
    name: str
    rail: int
    port: RdmaPort | None
    interface: Interface | None

    def __str__(self) -> str:
        return f"{self.node} {self.name}"


@dataclass(frozen=True)
class Backend:
    inventory: Inventory
    rdma: bool
    """Whether RDMA is declared, implied by the platform, or found on any node."""
    nics: list[Nic] = field(default_factory=list)
    unnamed_missing: int = 0
    """NICs short of the expected count, whose names no other node could supply."""
    unused: list[RdmaPort] = field(default_factory=list)
    doubtful: list[RdmaPort] = field(default_factory=list)
    """Ports that are down, where nothing shows whether they are meant to be up."""

    @property
    def node(self) -> str:
        return self.inventory.node


class Consensus:
    """What the nodes, taken together, say about each port name."""

    def __init__(self, inventories: Mapping[str, Inventory]) -> None:
        read = [inventory for inventory in inventories.values() if inventory.reached]
        candidates = [port for inventory in read for port in _candidates(inventory)]
        speeds = Counter(port.speed for port in candidates if port.link.active and port.speed)
        self.nodes = len(read)
        self.any_rdma = any(inventory.has_rdma_devices for inventory in read)
        self.usual_speed = max(speeds, key=lambda speed: (speeds[speed], speed), default=0.0)
        self.active = Counter(port.name for port in candidates if port.link.active)
        self.at_speed = Counter(port.name for port in candidates if self._at_speed(port))

    def _at_speed(self, port: RdmaPort) -> bool:
        return port.link.active and (port.speed or 0) >= self.usual_speed

    def rank(self, port: RdmaPort) -> tuple[int, int, bool, bool]:
        name = port.name
        return self.at_speed[name], self.active[name], self._at_speed(port), port.link.active

    def usual_names(self) -> list[str]:
        """Those that are up and at speed on at least half of the nodes."""
        return [name for name, nodes in self.at_speed.most_common() if 2 * nodes >= self.nodes]


def needs_peers(node: Node, inventory: Inventory, count: int | None) -> bool:
    """Whether other nodes must be read to tell this one's backend."""
    if node.backend_nics or not inventory.reached:
        return False
    if node.backend_interfaces and not inventory.has_rdma_devices:
        return False
    ports = _candidates(inventory)
    return len(ports) != count or not all(port.link.active for port in ports)


def identify(node: Node, inventory: Inventory, count: int | None, peers: Consensus) -> Backend:
    if node.backend_nics:
        ports = {name: _declared_port(name, inventory) for name in node.backend_nics}
        unused = [port for port in inventory.ports if port not in ports.values()]
        return Backend(inventory, True, _nics(inventory, ports), unused=unused)
    if count or peers.any_rdma:
        return _inferred(inventory, count, peers)
    return Backend(inventory, False, plain_nics(node, inventory))


def plain_nics(node: Node, inventory: Inventory) -> list[Nic]:
    """The backend of a network without RDMA."""
    names = list(node.backend_interfaces)
    if not names:
        real = [i.name for i in inventory.interfaces.values() if i.addresses]
        real = sorted((name for name in real if not _VIRTUAL.match(name)), key=natural)
        names = [name for name in real if name != inventory.default_interface] or real
    return [
        Nic(node.name, name, rail, None, inventory.interfaces.get(name))
        for rail, name in enumerate(names)
    ]


def _inferred(inventory: Inventory, count: int | None, peers: Consensus) -> Backend:
    ranked = sorted(_candidates(inventory), key=peers.rank, reverse=True)
    usual = peers.usual_names()
    if count:
        chosen = ranked[:count] + [port for port in ranked[count:] if port.name in usual]
    else:
        chosen = [port for port in ranked if peers.active[port.name]] or ranked
    ports: dict[str, RdmaPort | None] = {port.name: port for port in chosen}
    lacking = max((count or len(usual) or 1) - len(chosen), 0)
    absent = [name for name in usual if name not in ports]
    # Where the nodes name their ports differently, no name can be borrowed.
    ports |= dict.fromkeys(absent if len(absent) == lacking else ())
    unused = [port for port in inventory.ports if port not in chosen]
    alone = not count and peers.nodes < 2
    return Backend(
        inventory,
        rdma=True,
        nics=_nics(inventory, {name: ports[name] for name in sorted(ports, key=natural)}),
        unnamed_missing=len(chosen) + lacking - len(ports),
        unused=unused,
        doubtful=[port for port in unused if alone and port in ranked],
    )


def _candidates(inventory: Inventory) -> list[RdmaPort]:
    front = inventory.default_interface
    ports = [port for port in inventory.ports if not front or port.netdev != front]
    ports = ports or inventory.ports
    kinds = Counter(port.model for port in ports)
    best = max(ports, key=lambda port: (kinds[port.model], port.speed or 0), default=None)
    return [port for port in ports if best and port.model == best.model]


def _declared_port(name: str, inventory: Inventory) -> RdmaPort | None:
    for port in inventory.ports:
        link = port.link
        if name in (link.device, f"{link.device}:{link.port}", port.netdev):
            return port
    return None


def _nics(inventory: Inventory, ports: Mapping[str, RdmaPort | None]) -> list[Nic]:
    return [
        Nic(
            inventory.node,
            port.name if port else name,
            rail,
            port,
            inventory.interfaces.get((port and port.netdev) or name),
        )
        for rail, (name, port) in enumerate(ports.items())
    ]
