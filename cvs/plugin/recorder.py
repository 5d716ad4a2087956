"""Collects the checks of a run into results.json, and sets the exit status."""

from collections import defaultdict
from collections.abc import Callable, Generator, Sequence
from pathlib import Path

import msgspec
import pytest

from cvs.plugin import gate, selection
from cvs.plugin.options import INPUTS
from cvs.remote.known_hosts import new_key_notes
from cvs.report import node_lists
from cvs.results import Check, store, verdict
from cvs.text import printable


class Recorder:
    def __init__(self, config: pytest.Config) -> None:
        inputs = config.stash[INPUTS]
        cluster = inputs.cluster
        self.run = verdict.begin(cluster.name, cluster.nodes, simulated=cluster.simulated)
        self.run.notes = cluster.notes + inputs.config.notes
        self.planned: list[str] = []
        self.on_check: Callable[[Check], None] = lambda check: None
        self.unsaved = ""
        self.out: Path | None = config.option.cvs_out
        self._checks: dict[str, Check] = {}
        self._new_keys: dict[str, set[str]] = defaultdict(set)
        self._journal: store.Journal | None = None
        if self.out:
            try:
                self._journal = store.Journal(self.run, self.out)
            except OSError as error:
                raise pytest.UsageError(
                    f"{self.out}: cannot write here: {error.strerror}"
                ) from None

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self.planned = [item.nodeid for item in selection.checks(session)]

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, ids: Sequence[str]) -> None:
        self.planned = [name for name in ids if selection.is_check(Path(name.partition("::")[0]))]

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        for file, hosts in getattr(report, "cvs_new_keys", {}).items():
            self._new_keys[file].update(hosts)
        earlier = self._checks.get(report.nodeid)
        # A failed teardown spoils a pass, and must not hide a failure.
        if hasattr(report, "cvs_check") and not (earlier and earlier.bad):
            check = self._checks[report.nodeid] = msgspec.convert(report.cvs_check, Check)
            if journal := self._journal:
                self._saving(lambda: journal.append(check))
            self.on_check(check)

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        run = self.run
        run.checks = [self._checks[name] for name in self.planned if name in self._checks]
        run.not_run = [printable(name) for name in self.planned if name not in self._checks]
        run.notes += new_key_notes(self._new_keys)
        run.notes += gate.notes(session.config, run.checks)
        run.finished = verdict.now()
        run = self.run = verdict.conclude(run)
        if out := self.out:
            self._saving(lambda: store.save(run, out))
            cluster_file = session.config.option.cluster_file
            self._saving(lambda: node_lists.write(run, cluster_file and Path(cluster_file), out))
        if session.exitstatus == pytest.ExitCode.OK and self.planned:
            if run.not_run or self.unsaved:
                session.exitstatus = pytest.ExitCode.TESTS_FAILED
            elif run.verdict != "pass":
                session.exitstatus = pytest.ExitCode.NO_TESTS_COLLECTED

    @pytest.hookimpl(wrapper=True, specname="pytest_sessionfinish")
    def pytest_sessionfinish_on_a_full_disk(
        self, session: pytest.Session
    ) -> Generator[None, None, None]:
        """The HTML and JUnit writers would end in a traceback."""
        try:
            yield
        except OSError as error:
            self.unsaved = f"The report could not be written: {error.strerror}"
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def _saving(self, write: Callable[[], None]) -> None:
        try:
            write()
        except OSError as error:
            self.unsaved = f"Results could not all be written to {self.out}: {error.strerror}"
