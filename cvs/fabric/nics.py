"""Surveying the backend NICs of some nodes, with whatever tool carries the flows."""

import logging
from collections.abc import Callable, Mapping, Sequence

from cvs.errors import NotApplicable
from cvs.fabric import locator, verdicts
from cvs.fabric.flows import Carrier, Endpoint, Flow, Metric, Reading
from cvs.host import Testbed, links
from cvs.host.backend import Backend, Nic, plain_nics
from cvs.results import Findings
from cvs.text import plural

progress = logging.getLogger("cvs.progress")


class Field:
    """The NICs that can carry flows, and for each node what keeps others from it.

    It holds the nodes asked for and, where they are too few to judge each other, some partners.
    """

    def __init__(
        self,
        testbed: Testbed,
        nodes: Sequence[str],
        usable: Callable[[Testbed, Backend, Findings], list[Nic]],
    ) -> None:
        if len(testbed.cluster.nodes) < 2:
            raise NotApplicable("traffic between nodes takes two nodes")
        self.testbed = testbed
        self.nodes = testbed.with_company(nodes, avoid=testbed.kept_out().keys() - set(nodes))
        self.obstacles = {node: Findings() for node in self.nodes}
        self.nics: dict[Endpoint, Nic] = {
            Endpoint(node, nic.name, nic.rail, testbed.cluster.nodes[node].leaf): nic
            for node, backend in testbed.backends(self.nodes).items()
            for nic in usable(testbed, backend, self.obstacles[node])
        }

    def survey(
        self, carry: Carrier, metric: Metric, *, all_pairs: bool = False
    ) -> dict[str, Findings]:
        rounds = 0

        def carry_aloud(flows: Sequence[Flow]) -> list[Reading]:
            nonlocal rounds
            rounds += 1
            progress.info(
                "Measuring %s, round %d: %s", metric.name, rounds, plural(len(flows), "flow")
            )
            return carry(flows)

        with self.testbed.shared.exclusive(self.nodes):
            found = locator.survey(list(self.nics), carry_aloud, metric, all_pairs=all_pairs)
        return self.with_obstacles(verdicts.by_node(found, self.testbed.cluster.oversubscription))

    def with_obstacles(self, measured: Mapping[str, Findings]) -> dict[str, Findings]:
        findings = {node: Findings() for node in self.nodes}
        for node, own in findings.items():
            own.add(self.obstacles[node])
            own.add(measured.get(node, Findings()))
        return findings


def with_addresses(testbed: Testbed, backend: Backend, findings: Findings) -> list[Nic]:
    """The NICs that can carry IP traffic; why the others cannot goes to `findings`."""
    node, inventory = testbed.cluster.nodes[backend.node], backend.inventory
    by_rdma = backend.rdma and not node.backend_interfaces
    findings.add(inventory.unread("links", "addresses", *(["rdma"] if by_rdma else [])))
    if findings.gaps:
        return []
    nics = backend.nics if by_rdma else plain_nics(node, inventory)
    if by_rdma and backend.unnamed_missing:
        findings.gap(f"{node.name}: {plural(backend.unnamed_missing, 'backend NIC')} not found")
    elif not nics:
        findings.gap(f"{node.name}: no interface has an address; list the backend_interfaces")
    usable = []
    for nic in nics:
        ip_only = not by_rdma or (nic.port is None and nic.interface is not None)
        if suspect := links.no_carrier(nic) if ip_only else links.down(nic):
            findings.fault(f"{nic}: {suspect.symptom}", suspect)
            findings.attach(inventory.results["links" if ip_only else "rdma"])
        elif nic.interface is None or not nic.interface.addresses:
            findings.gap(f"{nic}: has no IP address; if it is meant to have none, waive this check")
            findings.attach(inventory.results["addresses"])
        else:
            usable.append(nic)
    return usable
