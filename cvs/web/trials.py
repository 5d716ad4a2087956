"""The commands that the console runs. A trial is `cvs run`, with its output in its folder."""

import os
import re
import shlex
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from cvs.errors import InputError

LOG_FILE = "console.log"

_CVS = [sys.executable, "-m", "cvs"]
_SECONDS_TO_ANSWER = 120
_SECONDS_TO_WIND_DOWN = 20
_BYTES_SHOWN = 64 << 10
_COUNT = re.compile(r"^\[(\d{1,9})/(\d{1,9})\] ", re.MULTILINE)


@dataclass(frozen=True)
class Progress:
    command: str
    output: str
    done: int
    total: int


class Trials:
    """One at a time: two would measure each other."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None
        self._name = ""
        self.cancelled = False

    @property
    def running(self) -> str | None:
        """The name of the run that is under way."""
        return self._name if self._process and self._process.poll() is None else None

    def start(self, prepare: Callable[[], tuple[Path, list[str]]]) -> str:
        """`prepare` makes the folder and gives the arguments, once it is this trial's turn."""
        with self._lock:
            if self.running:
                raise InputError(f"The trial {self.running} is still running; wait, or cancel it.")
            folder, words = prepare()
            with (folder / LOG_FILE).open("ab", buffering=0) as log:
                log.write(os.fsencode(f"{command_line(words)}\n"))
                self._process = subprocess.Popen(
                    [*_CVS, *words],
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    start_new_session=True,  # Or Ctrl-C would reach it twice.
                )
            self._name, self.cancelled = folder.name, False
            return folder.name

    def cancel(self, name: str | None) -> None:
        """As Ctrl-C, which keeps what has finished; asked again, as kill -9."""
        with self._lock:
            if self._process and name == self.running:
                self._process.send_signal(signal.SIGKILL if self.cancelled else signal.SIGINT)
                self.cancelled = True

    def close(self) -> None:
        if self._process:
            self.cancel(self.running)
            with suppress(subprocess.TimeoutExpired, KeyboardInterrupt):
                self._process.wait(_SECONDS_TO_WIND_DOWN)
            self._process.kill()
            self._process.wait()


def command_line(words: list[str]) -> str:
    return shlex.join(["cvs", *words])


def output_of(words: list[str]) -> str:
    """What a command that contacts no node prints; InputError if it refuses."""
    try:
        done = subprocess.run(
            [*_CVS, *words],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_SECONDS_TO_ANSWER,
        )
    except subprocess.TimeoutExpired:
        raise InputError(f"`cvs {words[0]}` took over {_SECONDS_TO_ANSWER} s") from None
    if done.returncode:
        raise InputError(done.stderr.strip() or done.stdout.strip())
    return done.stdout.strip()


def progress(log: Path) -> Progress:
    with log.open("rb") as file:
        command = file.readline(_BYTES_SHOWN).decode(errors="replace").strip()
        file.seek(max(file.tell(), log.stat().st_size - _BYTES_SHOWN))
        output = file.read(_BYTES_SHOWN).decode(errors="replace")
    done, total = (_COUNT.findall(output) or [(0, 0)])[-1]
    return Progress(command, output.strip(), int(done), int(total))
