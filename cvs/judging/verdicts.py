"""From logs to a run, as if each run of a tool in them had been a check."""

import re
from collections.abc import Iterator, Sequence

from cvs.errors import InputError
from cvs.judging import benchmarks, hosts, logfile, osu_log, perftest_log
from cvs.judging.survey import LARGEST_PART, Bounds, Case, Source, Survey, Tool, survey
from cvs.results import Check, Output, Run, verdict
from cvs.text import natural, plural

TOOLS = (
    benchmarks.NCCL,
    benchmarks.HCCL,
    benchmarks.TRAINING,
    osu_log.TOOL,
    perftest_log.TOOL,
    hosts.RDMA,
    hosts.LSPCI,
)
KNOWN = (
    "nccl-tests, rccl-tests, perftest, hccl_demo, OSU, `rdma link`, `lspci -vv`, "
    "or the steps of MaxText, Megatron or torchtitan"
)

_HOST = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,252}")


def judge(paths: Sequence[str], bounds: Bounds) -> Run:
    """InputError names every log that cannot be read, or that no known tool printed."""
    paths = list(dict.fromkeys(paths))
    run, refusals = verdict.begin(plural(len(paths), "log"), []), []
    for path in paths:
        try:
            with logfile.opened(path) as log:
                run.checks += _checks(log, bounds)
        except InputError as error:
            refusals.append(str(error))
    if refusals:
        raise InputError("\n".join(refusals))
    run.nodes = sorted({node for check in run.checks for node in check.nodes}, key=natural)
    run.notes, run.finished = list(bounds.config.notes), verdict.now()
    if unlimited := sum(map(_passed_without_a_limit, run.checks)):
        run.notes.append(
            f"No limit on speed applied to {plural(unlimited, 'check')} that passed. "
            "Give --config_file or --platform."
        )
    return verdict.conclude(run)


def _passed_without_a_limit(check: Check) -> bool:
    speeds = [m for m in check.measurements if m.unit in ("GB/s", "Gb/s", "us", "s")]
    return check.status == "passed" and bool(speeds) and not any(m.limit for m in speeds)


def _checks(log: logfile.LogFile, bounds: Bounds) -> Iterator[Check]:
    found = survey(log, TOOLS)
    if not found.parts:
        problem = f"not recognised as the output of {KNOWN}" if found.excerpt.strip() else "empty"
        raise InputError(f"{log.name}: {problem}")
    for tool, parts in found.parts.items():
        cases = list(tool.judge(Source(log, tool, parts), bounds))
        if tool in found.overfull:
            limit = f"{LARGEST_PART >> 20} MiB of {tool.name}'s output"
            cases[-1].findings.gap(f"{log.name}: only the first {limit} were read; split the log")
        for at, case in enumerate(cases, 1):
            name = f"{tool.name}[{log.name}{f'#{at}' if len(cases) > 1 else ''}]"
            yield _check(log.name, name, tool, case, found, bounds.config.waiver(name))


def _check(
    file: str, name: str, tool: Tool, case: Case, found: Survey, waiver: str | None
) -> Check:
    findings = case.findings
    bad = findings.status != "passed"
    waiver = waiver if bad else None
    return Check(
        id=f"judge::{name}",
        family=tool.family,
        nodes=[node for node in case.nodes if _HOST.fullmatch(node)],
        status="skipped" if waiver else findings.status,
        message=f"waived ({waiver}): {findings.message}" if waiver else findings.message,
        measurements=findings.measurements,
        claim=tool.claim,
        suspects=findings.suspects,
        outputs=[Output(file, f"the output of {tool.name}", None, found.excerpt)] if bad else [],
        tables=findings.tables,
        notes=findings.notes,
        waiver=waiver,
        simulated=found.simulated,
        finished=verdict.now(),
    )
