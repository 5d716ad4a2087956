"""What the output of one size sweep proves. The tool's own OK proves little."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from cvs.remote import Result
from cvs.results import Findings, Limit, Suspect, units
from cvs.results.model import UNKNOWN_CAUSE
from cvs.text import fold
from cvs.tools import nccl_tests
from cvs.tools.nccl_tests import Table

# These move their data out of place; the in-place half of their table is not even checked.
_OUT_OF_PLACE = ("alltoall", "alltoallv", "sendrecv")
# A size that is divided among the ranks is rounded down to this many bytes a rank.
_ROUNDING = 16


@dataclass(frozen=True)
class Expected:
    collective: str
    data_type: str
    hostnames: Mapping[str, str]
    """By node."""
    ranks_per_node: int
    sizes: Sequence[int]
    limits: Mapping[int, Limit]

    @property
    def ranks(self) -> int:
        return len(self.hostnames) * self.ranks_per_node


def judge(result: Result, expected: Expected) -> Findings:
    findings, group = Findings(), fold(expected.hostnames)
    findings.attach(result)
    table = nccl_tests.parse(result.stdout.splitlines())
    findings.add(tool_faults(table, group))
    if not result.ok:
        where = result.node if result.unreachable else group
        findings.gap(f"{where}: {result.reason}", result.suspect)
    elif not table.rows:
        findings.gap(f"{group}: {expected.collective}_perf printed no result")
    elif not table.finished:
        findings.gap(f"{group}: the output is cut off before its footer")
    if table.rows and table.separate_jobs <= 1:
        _count_ranks(table, expected, findings)
        if len(table.ranks) == expected.ranks:
            _measure(table, expected, findings)
    return findings


def tool_faults(table: Table, subject: str) -> Findings:
    """The faults that the text shows by itself."""
    findings = Findings()
    for failure in table.failures:
        findings.fault(f"{subject}: {failure}")
    if table.wrong != 0:
        findings.fault(f"{subject}: wrong data: #wrong adds up to {table.wrong:g}")
    elif table.out_of_bounds:
        findings.fault(f"{subject}: wrong data: {table.out_of_bounds} checks were out of bounds")
    if table.separate_jobs > 1:
        findings.fault(
            f"{subject}: {table.separate_jobs} processes each ran alone, so nothing crossed the "
            "network; rebuild the tests with MPI=1, against this mpirun"
        )
    return findings


def _count_ranks(table: Table, expected: Expected, findings: Findings) -> None:
    group = fold(expected.hostnames)
    if len(table.ranks) != expected.ranks:
        findings.gap(f"{group}: {len(table.ranks)} ranks took part, of {expected.ranks} expected")
    seen = Counter(host.partition(".")[0] for _, host in table.ranks)
    short = {node: name.partition(".")[0] for node, name in expected.hostnames.items()}
    sharing = Counter(short.values())
    for node, host in short.items():
        if table.ranks and seen[host] != sharing[host] * expected.ranks_per_node:
            symptom = f"ran {seen[host]} of its {expected.ranks_per_node} ranks"
            remedy = "Check its GPU count, and that its vpc_ip is its own."
            suspect = Suspect(
                kind="node", node=node, symptom=symptom, cause=UNKNOWN_CAUSE, remedy=remedy
            )
            findings.gap(
                f"{node}: {symptom}", suspect if seen[host] < expected.ranks_per_node else None
            )


def _measure(table: Table, expected: Expected, findings: Findings) -> None:
    group = fold(expected.hostnames)
    cycles: dict[int, list[float]] = defaultdict(list)
    for row in table.rows:
        timing = row.timings[0 if expected.collective in _OUT_OF_PLACE else -1]
        cycles[_size_asked(row.size, expected)].append(timing.busbw)
    cycles.pop(0, None)
    labels = {"nodes": group, "collective": expected.collective, "type": expected.data_type}
    for size, figures in cycles.items():
        limit = expected.limits.get(size)
        findings.measure("bus_bandwidth", fmean(figures), "GB/s", limit, **labels, size=size)
    due = [size for size in expected.sizes if size >= _ROUNDING * expected.ranks]
    if table.finished and (
        lacking := [size for size in due or expected.sizes if size not in cycles]
    ):
        findings.gap(f"{group}: the sweep has no result for {', '.join(map(units.size, lacking))}")
    for size in expected.limits.keys() - set(expected.sizes):
        findings.gap(f"{group}: the limit at {units.size(size)} met no measurement; add that size")
    if cycles and not any(figure > 0 for figures in cycles.values() for figure in figures):
        findings.gap(f"{group}: the bus bandwidth is 0 at every size, so no data moved")
    if any(row.data_type != expected.data_type for row in table.rows):
        findings.gap(f"{group}: this build ignored the data type {expected.data_type}")
    if all(timing.wrong is None for row in table.rows for timing in row.timings):
        findings.note("The collectives' data was not checked element by element.")


def _size_asked(printed: int, expected: Expected) -> int:
    slack = _ROUNDING * expected.ranks
    near = (size for size in expected.sizes if printed and 0 <= size - printed < slack)
    return next(near, printed)
