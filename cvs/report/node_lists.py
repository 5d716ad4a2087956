"""The good and the bad nodes, in the forms that other tools take."""

from pathlib import Path

from cvs.results import Run


def write(run: Run, cluster_file: Path | None, out: Path) -> None:
    pass
