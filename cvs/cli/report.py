"""Draw report.html again from a run's results.json, also after the run was killed."""

import argparse
from pathlib import Path

from rich.console import Console

from cvs.errors import InputError
from cvs.report import REPORT_FILE, console, dashboard
from cvs.results import store


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "run", type=Path, metavar="DIR", help="the folder of a run, or its results.json"
    )


def main(options: argparse.Namespace) -> int:
    run = store.load(options.run)
    report = (options.run if options.run.is_dir() else options.run.parent) / REPORT_FILE
    try:
        report.write_text(dashboard.page(run), encoding="utf-8")
    except OSError as error:
        raise InputError(f"{report}: {error.strerror}") from None
    console.summarise(Console(highlight=False, soft_wrap=True), run, str(report), None)
    return 0
