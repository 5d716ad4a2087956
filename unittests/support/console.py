"""`cvs serve` as a process."""

import os
import re
import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path

from unittests.support.commands import CVS
from unittests.support.processes import eventually


@contextmanager
def serving(*arguments):
    """The address that the command prints. Ctrl-C must end it without a traceback."""
    log = Path("serve.log")
    with log.open("w") as out:
        process = subprocess.Popen(
            [*CVS, *map(str, arguments)],
            stdin=subprocess.DEVNULL,
            stdout=out,
            stderr=out,
            start_new_session=True,
        )
    try:
        eventually(lambda: "Ctrl-C" in log.read_text() or process.poll() is not None, 90)
        [address] = re.findall(r"http://\S+", log.read_text())
        yield address
        os.killpg(process.pid, signal.SIGINT)
        process.wait(40)
        assert "Traceback" not in log.read_text()
    finally:
        process.kill()
        process.wait()
        print(log.read_text())  # Shown if the test fails.
