"""The lab's wiring: a namespace a host, a bridge a leaf and rail, and a shaper on every link."""

import subprocess
from collections.abc import Iterable, Iterator, Sequence

from cvs.errors import LabError
from cvs.lab.spec import CONTROLLER_ADDRESS, SLOW_SHARE, Lab, interface

MANAGEMENT = "eth0"

_MTU = 9000


def build(lab: Lab) -> None:
    _batch(["ip"], _switches(lab))
    _batch(["tc"], _switch_shapers(lab))
    for node in lab.nodes:
        _batch(["ip", "-n", node], _host_side(lab, node))
        _batch(
            ["tc", "-n", node],
            (_shaper(interface(rail), _rate(lab, node, rail, "slow-send")) for rail in lab.rails),
        )
    if lossy := [_port(n, r) for n in lab.nodes for r in lab.rails if "loss" in lab.planted(n, r)]:
        call(["nft", "-f", "-"], _dropping(lossy))


def call(command: Sequence[str], stdin: str = "") -> None:
    done = subprocess.run(command, input=stdin, capture_output=True, text=True)
    if done.returncode:
        raise LabError(f"`{' '.join(command)}` failed: {done.stderr.strip()}")


def _batch(program: list[str], lines: Iterable[str]) -> None:
    call([*program, "-batch", "-"], "".join(f"{line}\n" for line in lines))


def _switches(lab: Lab) -> Iterator[str]:
    yield "link set lo up"
    yield "link add mgmt up type bridge"
    yield f"addr add {CONTROLLER_ADDRESS}/24 dev mgmt"
    for rail in lab.rails:
        yield f"link add spine-{rail} up type bridge"
        for leaf in lab.leaves:
            up, down = _uplink(leaf, rail)
            yield f"link add {leaf}-{rail} up type bridge"
            yield f"link add {up} mtu {_MTU} type veth peer name {down} mtu {_MTU}"
            yield f"link set {up} master {leaf}-{rail} up"
            yield f"link set {down} master spine-{rail} up"
    for node in lab.nodes:
        yield f"netns add {node}"
        yield f"link add {node}-m type veth peer name {MANAGEMENT} netns {node}"
        yield f"link set {node}-m master mgmt up"
        for rail in lab.rails:
            port, faults = _port(node, rail), lab.planted(node, rail)
            peer = f"peer name {interface(rail)} mtu {_MTU} netns {node}"
            yield f"link add {port} mtu {_MTU} type veth {peer}"
            if "blackhole" not in faults:
                yield f"link set {port} master {lab.leaf_of(node)}-{rail}"
            if "dead" not in faults:
                yield f"link set {port} up"


def _host_side(lab: Lab, node: str) -> Iterator[str]:
    yield "link set lo up"
    for name, rail in [(MANAGEMENT, None), *((interface(rail), rail) for rail in lab.rails)]:
        yield f"addr add {lab.address(node, rail)}/24 dev {name}"
        yield f"link set {name} up"
    yield f"route add default via {CONTROLLER_ADDRESS}"  # Which leads nowhere.


def _switch_shapers(lab: Lab) -> Iterator[str]:
    for rail in lab.rails:
        for node in lab.nodes:
            yield _shaper(_port(node, rail), _rate(lab, node, rail, "slow-receive"))
        for leaf in lab.leaves:
            if "uplink" in lab.planted(leaf, rail):
                half = sum(lab.leaf_of(node) == leaf for node in lab.nodes) * lab.megabits / 2
                yield from (_shaper(end, half) for end in _uplink(leaf, rail))


def _rate(lab: Lab, node: str, rail: int, one_way_fault: str) -> float:
    return lab.megabits * (SLOW_SHARE if lab.planted(node, rail) & {"slow", one_way_fault} else 1)


def _shaper(device: str, megabits: float) -> str:
    # A burst of 10 ms rides out a busy core, and must hold two full frames.
    burst = max(int(megabits * 1250), 2 * (_MTU + 100))
    return f"qdisc add dev {device} root tbf rate {megabits}mbit burst {burst} latency 20ms"


def _dropping(ports: list[str]) -> str:
    hook = 'type filter hook ingress device "{0}" priority 0'
    chain = "chain {0} {{ " + hook + "; numgen random mod 5 0 drop; }}"
    return "\n".join(["table netdev lab {", *map(chain.format, ports), "}"])


def _port(node: str, rail: int) -> str:
    return f"{node}-{rail}"


def _uplink(leaf: str, rail: int) -> tuple[str, str]:
    return f"{leaf}-{rail}-up", f"{leaf}-{rail}-dn"
