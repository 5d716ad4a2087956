"""Runs `cvs demo` ten times: how long it takes, and whether it always names the same part."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

from cvs.results import store

RUNS = 10


def main() -> None:
    for _ in range(RUNS):
        with tempfile.TemporaryDirectory() as folder:
            began = time.monotonic()
            command = [sys.executable, "-m", "cvs", "demo", "--out", "out"]
            status = subprocess.run(command, cwd=folder, capture_output=True).returncode
            named = [suspect.part for suspect in store.load(Path(folder, "out")).suspects]
            print(f"{time.monotonic() - began:5.1f} s, exit status {status}, named {named}")


if __name__ == "__main__":
    main()
