"""Nodes that exist only as the answers to probes."""

from dataclasses import dataclass

from cvs.host import Testbed
from cvs.remote import Fleet, Result
from unittests.support import inputs


@dataclass
class Card:
    device: str
    state: str = "ACTIVE physical_state LINK_UP"
    speed: int = 400
    pci_id: str = "14E4:1760"
    layer: str = "Ethernet"
    default_route: bool = False


DOWN = "DOWN physical_state POLLING"


def cards(prefix="bnxt_re", count=8, **fields):
    return [Card(f"{prefix}{at}", **fields) for at in range(count)]


def inventory_answers(node, own, gpu="1002:74A1"):
    links, files, route = [], [], "default via 192.0.2.1 dev eno1"
    for card in own:
        netdev, device = f"net{card.device}", f"/sys/class/infiniband/{card.device}"
        ethernet = card.layer == "Ethernet"
        links.append(f"link {card.device}/1 state {card.state} " + f"netdev {netdev} " * ethernet)
        files.append(f"{device}/device/uevent:PCI_ID={card.pci_id}")
        files.append(f"{device}/ports/1/link_layer:{card.layer}")
        files.append(f"{device}/ports/1/rate:{100 if ethernet else card.speed} Gb/sec (4X)")
        files += [f"/sys/class/net/{netdev}/speed:{card.speed * 1000}"] * ethernet
        route = f"default dev {netdev}" if card.default_route else route
    answers = {"rdma": "\n".join(links), "sysfs": "\n".join(files), "route": route}
    return answers | {"hostname": node, "pci": f"PCI_ID={gpu}"}


class ScriptedFleet(Fleet):
    """answers[node][probe] is its output or a Result; a node without answers is unreachable."""

    def __init__(self, cluster, answers):
        super().__init__(cluster)
        self.answers, self.asked = answers, []

    def probe(self, nodes, probes):
        self.asked += nodes
        return {
            node: {name: self._answer(node, name, probes[name]) for name in probes}
            for node in nodes
        }

    def run_each(self, commands, timeout):
        """Whatever the command, a node gives the next of its answers["runs"]."""
        said = {
            node: next(self.answers.get(node, {}).get("runs", iter(())), "") for node in commands
        }
        return {node: Result(node, commands[node], 0, said[node]) for node in commands}

    def _answer(self, node, name, command):
        if node not in self.answers:
            return Result(node, command, None, problem="unreachable: no route", remedy="Start it.")
        answer = self.answers[node].get(name, "")
        return answer if isinstance(answer, Result) else Result(node, command, 0, answer)


def scripted_testbed(answers, config=None, **cluster_keys):
    cluster = inputs.cluster(**cluster_keys)
    return Testbed(
        cluster, inputs.config(cluster, **config or {}), fleet=ScriptedFleet(cluster, answers)
    )
