"""The start of a run: its output files, and the plugins that record and show it."""

import logging
import tempfile
from collections.abc import Generator
from pathlib import Path

import pytest

from cvs.plugin.options import INPUTS
from cvs.plugin.page import Page
from cvs.plugin.recorder import Recorder
from cvs.plugin.terminal import Terminal
from cvs.report import REPORT_FILE, node_lists
from cvs.report.logs import RawLogs

_JUNIT_FILE = "junit.xml"


class _Workers:
    """Gives xdist's workers a private folder for their locks and shared results."""

    def __init__(self) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="cvs-")

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: pytest.Config) -> None:
        vars(node)["workerinput"]["cvs_shared"] = self._folder.name

    def pytest_unconfigure(self) -> None:
        self._folder.cleanup()


# Before the HTML, JUnit and logging plugins read their options.
@pytest.hookimpl(wrapper=True)
def pytest_cmdline_main(config: pytest.Config) -> Generator[None, object, object]:
    option = config.option
    if option.cvs_out and not option.collectonly:
        option.cvs_out = option.cvs_out.absolute()
        option.htmlpath = option.htmlpath or str(option.cvs_out / REPORT_FILE)
        option.xmlpath = option.xmlpath or str(option.cvs_out / _JUNIT_FILE)
        option.self_contained_html = True
    if (worker := getattr(config, "workerinput", None)) and getattr(option, "log_file", None):
        option.log_file += f".{worker['workerid']}"  # Workers that share one file lose lines.
    return (yield)


def pytest_configure(config: pytest.Config) -> None:
    logging.getLogger("cvs" if config.getoption("log_file", None) else "cvs.progress").setLevel(
        logging.INFO
    )
    if INPUTS not in config.stash or hasattr(config, "workerinput") or config.option.collectonly:
        return
    if out := config.option.cvs_out:
        _prepare(out)
    recorder = Recorder(config)
    config.pluginmanager.register(recorder)
    config.pluginmanager.register(Terminal(config, recorder))
    config.pluginmanager.register(Page(recorder))
    if getattr(config.option, "dist", "no") != "no":
        config.pluginmanager.register(_Workers())


def _prepare(out: Path) -> None:
    """An earlier run's files must not pass for this one's if this one is killed."""
    try:
        out.mkdir(parents=True, exist_ok=True)
        for name in (REPORT_FILE, _JUNIT_FILE):
            (out / name).unlink(missing_ok=True)
        RawLogs(out).clear()
        node_lists.clear(out)
    except OSError as error:
        raise pytest.UsageError(f"{out}: cannot write here: {error.strerror}") from None
