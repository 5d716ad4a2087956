"""The families of checks, cheapest first. Each is a folder under tests/ and a pytest marker."""

from typing import NamedTuple


class Family(NamedTuple):
    asks: str
    aliases: tuple[str, ...] = ()


FAMILIES = {
    "rdma": Family("Is every backend link present, active and at speed?"),
    "fabric": Family("Does every NIC carry TCP traffic as fast as its peers?"),
    "rccl": Family("Do GPU collectives across nodes reach their bandwidth?", ("nccl",)),
}


def by_any_name() -> dict[str, str]:
    return {alias: name for name, family in FAMILIES.items() for alias in (name, *family.aliases)}
