"""`ip`, from iproute2: a node's interfaces and routes."""

import re
from dataclasses import dataclass

LINKS = "ip -o link show"
ADDRESSES = "ip -o addr show scope global"
DEFAULT_ROUTE = "ip route show default"

_LINK = re.compile(r"^\d+: ([^:@\s]+)\S*: <([^>]*)> mtu (\d+)", re.MULTILINE)
_ADDRESS = re.compile(r"^\d+: (\S+)\s+inet6? ([0-9a-f.:]+)", re.MULTILINE)


@dataclass(frozen=True)
class Interface:
    name: str
    enabled: bool
    carrier: bool
    mtu: int
    addresses: tuple[str, ...]
    """IPv4 first."""


def parse_interfaces(links: str, addresses: str) -> dict[str, Interface]:
    held = sorted(_ADDRESS.findall(addresses), key=lambda pair: ":" in pair[1])
    return {
        name: Interface(
            name,
            enabled="UP" in flags.split(","),
            carrier="LOWER_UP" in flags.split(","),
            mtu=int(mtu),
            addresses=tuple(address for owner, address in held if owner == name),
        )
        for name, flags, mtu in _LINK.findall(links)
    }


def parse_default_interface(routes: str) -> str | None:
    """The interface of the preferred default route, which the kernel lists first."""
    match = re.search(r"\bdev (\S+)", routes)
    return match[1] if match else None
