"""Many short probes in one exec: twenty separate ones cost the controller six times as much."""

import math
import re
import shlex
from collections.abc import Mapping
from dataclasses import replace

from cvs.remote.result import Result

_TIMED_OUT = 124


def script(probes: Mapping[str, str], marker: str, seconds: float) -> str:
    """Each probe has its own deadline, so one that hangs does not cost the others."""
    runner = (
        f'probe() {{ timeout {math.ceil(seconds)} sh -c "$1"; '
        f"printf '\\n{marker} %s\\n' $?; printf '\\n{marker} 0\\n' >&2; }}"
    )
    return "\n".join([runner, *(f"probe {shlex.quote(command)}" for command in probes.values())])


def split(whole: Result, probes: Mapping[str, str], marker: str) -> dict[str, Result]:
    boundary = re.compile(rf"\n{marker} (\d+)\n")
    out, err = boundary.split(whole.stdout), boundary.split(whole.stderr)[::2]
    results = {}
    for at, (name, command) in enumerate(probes.items()):
        if 2 * at + 1 < len(out):
            status = int(out[2 * at + 1])
            problem = "timed out" if status == _TIMED_OUT else ""
            stderr = err[at] if at < len(err) else ""
            results[name] = Result(whole.node, command, status, out[2 * at], stderr, problem)
        else:
            results[name] = replace(
                whole, command=command, exit_status=None, stdout="", problem=whole.reason
            )
    return results
