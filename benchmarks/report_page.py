"""How large reports are and how soon Chromium has drawn them; and how soon `cvs --help` answers.

Give it report.html files, such as those that `scale.py --keep DIR` leaves. Each is also printed to
a PDF beside it.
"""

import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

from playwright.sync_api import Page, sync_playwright


def seconds(action: Callable[[], object]) -> float:
    def once() -> float:
        began = time.monotonic()
        action()
        return time.monotonic() - began

    return median(once() for _ in range(5))


def draw(page: Page, file: Path) -> None:
    page.goto(file.resolve().as_uri())
    page.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")


def main() -> None:
    command = [Path(sys.executable).with_name("cvs"), "--help"]
    print(f"cvs --help: {seconds(partial(subprocess.check_output, command)):.2f} s")
    with sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        for file in map(Path, sys.argv[1:]):
            taken = seconds(partial(draw, page, file))
            print(f"{file}: {file.stat().st_size / 1e6:.1f} MB, drawn in {taken:.2f} s")
            page.pdf(path=file.with_suffix(".pdf"), format="A4")


if __name__ == "__main__":
    main()
