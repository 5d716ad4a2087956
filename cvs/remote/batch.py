"""Many short probes in one exec: twenty separate ones cost the controller six times as much."""

import math
import re
import shlex
from collections.abc import Mapping
from dataclasses import replace

from cvs.remote.result import Result

_TIMED_OUT = 124
# The end of stderr follows the status. Each write is a packet, and packets are most of what a sweep
# costs the controller, so dd makes one of it all. It outlives a time-out to pass on what is done.
_RUNNER = r"""probe() {{
  {{
    {{ timeout {seconds} sh -c "$1" 3>&-; printf '\n{marker} %s\n' $?; }} 2>&1 >&3 | tail -c 8000
    printf '\n{marker} 0\n'
  }} 3>&1
}}
{{
{probes}
}} | (trap '' TERM; exec dd ibs=65536 obs=65536 2>/dev/null)"""


def script(probes: Mapping[str, str], marker: str, seconds: float) -> str:
    """Each probe has its own deadline, so one that hangs does not cost the others."""
    calls = "\n".join(f"probe {shlex.quote(command)}" for command in probes.values())
    return _RUNNER.format(seconds=math.ceil(seconds), marker=marker, probes=calls or ":")


def split(whole: Result, probes: Mapping[str, str], marker: str) -> dict[str, Result]:
    parts, results = re.split(rf"\n{marker} (\d+)\n", whole.stdout), {}
    for at, (name, command) in enumerate(probes.items()):
        if 4 * at + 3 < len(parts):
            stdout, status, stderr = parts[4 * at : 4 * at + 3]
            problem = "timed out" if int(status) == _TIMED_OUT else ""
            results[name] = Result(whole.node, command, int(status), stdout, stderr, problem)
        else:
            results[name] = replace(
                whole, command=command, exit_status=None, stdout="", problem=whole.reason
            )
    return results
