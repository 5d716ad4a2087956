"""Runs `cvs demo` ten times, or as often as asked: its time, and the part that it names."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

from cvs.results import store

RUNS = int(sys.argv[1]) if len(sys.argv) > 1 else 10


def main() -> None:
    for _ in range(RUNS):
        with tempfile.TemporaryDirectory() as folder:
            began = time.monotonic()
            command = [sys.executable, "-m", "cvs", "demo", "--out", "out"]
            status = subprocess.run(command, cwd=folder, capture_output=True).returncode
            took, run = time.monotonic() - began, store.load(Path(folder, "out"))
            named = [f"{s.part} in {len(s.evidence)} checks" for s in run.suspects]
            reduced = [check.status for check in run.checks if check.family == "mpi"]
            print(f"{took:5.1f} s, exit status {status}, named {named}, all-reduce {reduced}")


if __name__ == "__main__":
    main()
