"""The families of checks, cheapest first. Each is a folder under tests/ and a pytest marker."""

from typing import NamedTuple


class Family(NamedTuple):
    asks: str
    aliases: tuple[str, ...] = ()
    precheck: bool = False
    """In a whole acceptance, a node that fails here is kept out of the long families."""
    long: bool = False


FAMILIES = {
    "preflight": Family("Are the hosts set up right, and alike?", precheck=True),
    "rdma": Family("Is every backend link present, active and at speed?", precheck=True),
    "fabric": Family("Does every NIC carry IP traffic as well as its peers?"),
    "ibperf": Family("Does every NIC reach its RDMA bandwidth and latency?", long=True),
    "rccl": Family("Do GPU collectives reach their bandwidth?", ("nccl",), long=True),
    "hccl": Family("Do Gaudi collectives reach their bandwidth on 1, 2, 4... boxes?", long=True),
    "mpi": Family("How fast are MPI's messages and collectives?", long=True),
    "training": Family("Does Llama train at speed, with a falling loss?", long=True),
}


def by_any_name() -> dict[str, str]:
    return {alias: name for name, family in FAMILIES.items() for alias in (name, *family.aliases)}
