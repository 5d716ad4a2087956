"""A list of hosts as people keep one: plain, or as an MPI hostfile."""

import re
from pathlib import Path

from cvs.config import document, ranges
from cvs.errors import InputError
from cvs.text import printable, shorten


def read(path: Path) -> list[str]:
    return parse(document.read_text(path), str(path))


def parse(text: str, source: str) -> list[str]:
    """Names and ranges, with # comments and slots=8 passed over. A repeated name counts once."""
    hosts: dict[str, str] = {}
    for number, line in enumerate(text.splitlines(), 1):
        words = [word.strip(",;\"'") for word in line.partition("#")[0].split() if "=" not in word]
        # "192.0.2.1 node01", from /etc/hosts or a table, would pass for two nodes.
        several = len(words) > 1 and not re.search(r",\s", line)
        for word in filter(None, words):
            try:
                if several:
                    raise ValueError("give one name or range a line, or put commas between them")
                names = ranges.expand(re.sub(r"^([^:]+):\d+$", r"\1", word))
            except ValueError as error:
                shown = printable(shorten(line.strip(), 80))
                raise InputError(f"{source}: line {number}: {shown!r}: {error}") from None
            hosts |= {name.lower(): hosts.get(name.lower(), name) for name in names}
            if len(hosts) > ranges.MOST_NAMES:
                raise InputError(f"{source}: more than the limit of {ranges.MOST_NAMES} nodes")
    if not hosts:
        raise InputError(f"{source}: names no host")
    return list(hosts.values())
