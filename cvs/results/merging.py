"""A rerun of some checks, put into the run that it follows."""

from msgspec.structs import replace

from cvs.errors import InputError
from cvs.results import figures, verdict
from cvs.results.model import Check, Run
from cvs.text import fold


def merge(full: Run, rerun: Run) -> Run:
    """The times of the run stay those of `full`; each check keeps its own."""
    _refuse_strangers(full, rerun)
    checks = {figures.identity(check.id): check for check in full.checks}
    taken, replaced = [], []
    for check in rerun.checks:
        earlier = checks.get(name := figures.identity(check.id))
        if earlier is None or _supersedes(check, earlier):
            checks[name] = check
            taken.append(check)
            replaced += [earlier] if earlier else []
    if not taken:
        raise InputError(
            f"the rerun of {rerun.started} measured nothing later than the run of "
            f"{full.started}; give the full run first"
        )
    not_run = {figures.identity(name): name for name in full.not_run + rerun.not_run}
    merged = replace(
        full,
        nodes=list(dict.fromkeys(full.nodes + rerun.nodes)),
        checks=list(checks.values()),
        not_run=[name for key, name in not_run.items() if key not in checks],
        notes=[*_own_notes(full), *_own_notes(rerun), _record(rerun, taken, replaced)],
    )
    return verdict.conclude(merged)


def _refuse_strangers(full: Run, rerun: Run) -> None:
    figures.refuse_mixing(full, rerun.simulated)
    if set(full.nodes).isdisjoint(rerun.nodes):
        raise InputError(f"the runs share no node: {fold(full.nodes)} and {fold(rerun.nodes)}")


def _supersedes(check: Check, earlier: Check) -> bool:
    """Neither a skip nor a pass on fewer nodes can take back what was measured."""
    if check.finished < earlier.finished:
        return False
    if check.status == "skipped" and not check.waiver:
        return earlier.status == "skipped"
    return set(check.nodes) >= set(earlier.nodes) or check.bad or not earlier.bad


def _own_notes(run: Run) -> list[str]:
    """Without those of its checks, which go when the check is replaced."""
    of_checks = {note for check in run.checks for note in check.notes}
    return [note for note in run.notes if note not in of_checks]


def _record(rerun: Run, taken: list[Check], replaced: list[Check]) -> str:
    nodes = fold(node for check in taken for node in check.nodes)
    return (
        f"Merged from the rerun of {rerun.started} on {nodes}: "
        f"{verdict.tally(taken)}, in place of {verdict.tally(replaced)}."
    )
