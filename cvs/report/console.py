"""A run on the terminal. Text from nodes is only ever printed as rich Text, never as markup."""

from collections import defaultdict
from types import TracebackType

from rich import progress
from rich.console import Console
from rich.text import Text

from cvs.report import suspects
from cvs.results import Check, Run, verdict
from cvs.text import fold, plural, printable

SIMULATED = "SIMULATED: stand-ins fed these results, which say nothing about real hardware."

_COLOURS = {"passed": "green", "failed": "red", "error": "yellow", "skipped": "dim"}
_COLOURS |= {"pass": "green", "fail": "red", "incomplete": "yellow"}
_MOST_SUSPECTS = 10
_MOST_FAILURES = 5


class Progress:
    """A live bar on a terminal, with what did not pass above it; elsewhere a line an event."""

    def __init__(self, console: Console, simulated: bool) -> None:
        self._console = console
        self._live = console.is_interactive
        self._done = 0
        self._last_message = ""
        self._bar = progress.Progress(
            progress.SpinnerColumn(),
            progress.BarColumn(20),
            progress.MofNCompleteColumn(),
            progress.TimeElapsedColumn(),
            progress.TextColumn("{task.description}", markup=False),
            console=console,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self._task = self._bar.add_task("Starting", total=None)
        if simulated:
            console.print(Text(SIMULATED, "bold magenta"))

    def __enter__(self) -> "Progress":
        if self._live:
            self._bar.start()
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        if self._live:
            self._bar.stop()

    def step(self, text: str) -> None:
        if self._live:
            self._bar.update(self._task, description=printable(text))
        else:
            self._console.print(Text(printable(text)))

    def finished(self, check: Check, total: int) -> None:
        self._done += 1
        if self._live:
            self._bar.update(self._task, completed=self._done, total=total)
            if not check.bad:
                return
        line = Text.assemble((f"{check.status.upper():8}", _COLOURS[check.status]), check.name)
        repeated = check.status == "skipped" and check.message == self._last_message
        self._last_message = check.message
        if check.status != "passed" and not repeated:
            line.append("".join(f"\n{'':10}{part}" for part in check.message.splitlines()))
        if self._live:
            self._console.print(line)
        else:  # rich takes half a millisecond a line, and there may be ten thousand.
            print(f"[{self._done}/{total}] {line.plain}", file=self._console.file, flush=True)


def summarise(console: Console, run: Run, report: str | None, rerun: str | None) -> None:
    def say(label: str, text: str, style: str = "") -> None:
        console.print(Text.assemble((f"{label:10}", "bold"), (printable(text), style)))

    console.print()
    stamp = " (SIMULATED)" if run.simulated else ""
    counts = verdict.tally(run.checks) + (f", {len(run.not_run)} not run" if run.not_run else "")
    say("Verdict", f"{run.verdict.upper()}{stamp}: {counts}", f"bold {_COLOURS[run.verdict]}")
    alike = suspects.grouped(run)
    for group in alike[:_MOST_SUSPECTS]:
        say("Suspect", ": ".join(filter(None, (group.parts, group.first.symptom))), "red")
        say("", f"Cause: {group.first.cause}. {group.first.remedy}")
    if left_out := sum(len(group.members) for group in alike[_MOST_SUSPECTS:]):
        say("", f"and {left_out} more suspects")
    unexplained: dict[str, list[Check]] = defaultdict(list)
    for check in (check for check in run.checks if check.bad and not check.suspects):
        unexplained[check.message.partition("\n")[0]].append(check)
    for message, (first, *others) in list(unexplained.items())[:_MOST_FAILURES]:
        more = f" and {plural(len(others), 'more check')}" if others else ""
        say(first.status.capitalize(), f"{message} ({first.name}{more})")
    if len(unexplained) > _MOST_FAILURES:
        say("", f"and {len(unexplained) - _MOST_FAILURES} more in the report")
    skipped: dict[str, list[str]] = defaultdict(list)
    for check in (check for check in run.checks if check.status == "skipped"):
        skipped[check.family].append(check.message.partition("\n")[0])
    for family, reasons in skipped.items():
        varied = "; and for other reasons" if len(set(reasons)) > 1 else ""
        say("Skipped", f"{len(reasons)} in {family}: {reasons[0]}{varied}")
    for note in run.notes:
        say("Note", note)
    if run.good_nodes:
        say("Good", fold(run.good_nodes))
    if report:
        say("Report", report)
    if rerun and any(check.bad for check in run.checks):
        say("Rerun", rerun)
