"""iputils ping, with full-size packets that may not be fragmented."""

import re
import shlex
from dataclasses import dataclass

SECONDS = 12

_HEADERS = {False: 28, True: 48}  # IP and ICMP, by whether it is IPv6.
_COUNTS = re.compile(r"^(\d+) packets transmitted, (\d+) received", re.MULTILINE)
_TIMES = re.compile(r"^rtt min/avg/max/mdev = [\d.]+/[\d.]+/[\d.]+/(\d+\.\d+) ms", re.MULTILINE)
_TOO_LONG = re.compile(r"message too long|Frag needed|Packet too big", re.IGNORECASE)


@dataclass(frozen=True)
class Summary:
    loss: float
    """In percent."""
    jitter_us: float | None


def command(interface: str, address: str, mtu: int) -> str:
    size = min(mtu, 65535) - _HEADERS[":" in address]
    ping = shlex.join(
        ["ping", "-nq", "-M", "do", "-W", "1", "-s", str(size), "-I", interface, address]
    )
    # The first packet waits for ARP, which is not jitter. Old versions allow users only 5 a second.
    return (
        f"export LC_ALL=C; {ping} -c 1 >/dev/null 2>&1; {ping} -c 100 -i 0.005 2>&1; "
        f"[ $? -ne 2 ] || {ping} -c 20 -i 0.2 2>&1"
    )


def parse(text: str) -> Summary | None:
    counts, times = _COUNTS.findall(text), _TIMES.findall(text)
    if not counts or not (sent := int(counts[-1][0])):
        return None
    received = int(counts[-1][1])
    if received and not times:
        return None
    jitter = float(times[-1]) * 1000 if received else None
    return Summary(100 * max(sent - received, 0) / sent, jitter)


def complaint(text: str) -> str:
    """Why nothing came back."""
    return "packets of full size do not fit" if _TOO_LONG.search(text) else "no reply"
