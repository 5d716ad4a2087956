"""From the checks of a run to its verdict, suspects and good nodes."""

from collections import Counter
from collections.abc import Iterable
from datetime import datetime, timezone

from msgspec.structs import replace

from cvs import __version__
from cvs.results.model import FORMAT_VERSION, UNKNOWN_CAUSE, Check, Run, Suspect, Verdict
from cvs.text import natural, plural


def now() -> str:
    return datetime.now(timezone.utc).isoformat(timespec="seconds")


def begin(cluster: str, nodes: Iterable[str], *, simulated: bool = False) -> Run:
    return Run(
        schema=FORMAT_VERSION,
        verdict="incomplete",
        simulated=simulated,
        version=__version__,
        cluster=cluster,
        nodes=list(nodes),
        started=now(),
        suspects=[],
        good_nodes=[],
        checks=[],
    )


def conclude(run: Run) -> Run:
    """Derive everything that follows from the checks."""
    suspects = _merged_suspects(run.checks)
    notes = [note for check in run.checks for note in check.notes]
    return replace(
        run,
        verdict=_verdict(run),
        simulated=run.simulated or any(check.simulated for check in run.checks),
        notes=list(dict.fromkeys(run.notes + notes)),
        suspects=suspects,
        good_nodes=_good_nodes(run, suspects) if _whole(run) else [],
    )


def tally(checks: Iterable[Check]) -> str:
    counts: Counter[str] = Counter(check.status for check in checks)
    order = ("passed", "failed", "error", "skipped")
    words = {name: f"{count} {name}" for name, count in counts.items()}
    words["error"] = plural(counts["error"], "error")
    return ", ".join(words[name] for name in order if counts[name]) or "no checks"


def _whole(run: Run) -> bool:
    return bool(run.finished) and not run.not_run


def _verdict(run: Run) -> Verdict:
    statuses = {check.status for check in run.checks}
    if not run.finished:
        return "incomplete"
    if "failed" in statuses:
        return "fail"
    return "pass" if statuses - {"skipped"} == {"passed"} and _whole(run) else "incomplete"


def _merged_suspects(checks: list[Check]) -> list[Suspect]:
    """One entry a part, however many checks tripped over it, with the best cause known."""
    merged: dict[tuple[str, str], Suspect] = {}
    for check in (check for check in checks if check.bad):
        for found in check.suspects:
            key = found.kind, found.part
            best = merged.setdefault(key, replace(found, evidence=[]))
            known = found.cause != UNKNOWN_CAUSE
            if known and best.cause == UNKNOWN_CAUSE:
                best.cause, best.remedy = found.cause, found.remedy
            elif known and found.cause not in best.cause:
                best.cause += f"; {found.cause}"
                best.remedy += f" {found.remedy}" if found.remedy not in best.remedy else ""
            if check.id not in best.evidence[-1:]:
                best.evidence.append(check.id)
    return sorted(merged.values(), key=lambda suspect: natural(suspect.part))


def _good_nodes(run: Run, suspects: list[Suspect]) -> list[str]:
    """Nodes that passed something, and on which nothing failed or went unmeasured."""
    proven: set[str] = set()
    doubted = {suspect.node for suspect in suspects}
    for check in run.checks:
        proven.update(check.nodes if check.status == "passed" else check.cleared)
        if check.bad:
            doubted.update(set(check.nodes) - set(check.cleared))
    return [node for node in run.nodes if node in proven and node not in doubted]
