"""nccl-tests and rccl-tests: the command line, and the table that they print."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from cvs.config.rccl import Sweep
from cvs.text import without_colour

_RANK_TAG = re.compile(r"\[\d+,\d+\]<std(?:out|err)>: ?|^ *\d+: ")
_DEVICE = re.compile(r"#\s*Rank\s+(\d+)\s.*?\bon\s+(\S+)\s+device\s")
_DEBUG = re.compile(r":\d+:\d+ \[\d+\] (?:\S+ )?NCCL (?:INFO|WARN|TRACE)")
_OUT_OF_BOUNDS = re.compile(r"#\s*Out of bounds values\s*:\s*(\d+)")
_AVERAGE = re.compile(r"#\s*Avg bus bandwidth\s*:\s*(-?nan|-?inf|\d+(?:\.\d*)?(?:e[-+]?\d+)?)")
_FAILURE = re.compile(
    r"\S+: Test (?:NCCL failure|CUDA failure|HIP failure|timeout).*|.*NCCL ERROR.*"
)
_ROW_START = re.compile(r"\s*\d+\s+\d+\s+[a-z]\w+")
_NUMBER = re.compile(r"-?(?:\d+\.?\d*(?:e[-+]?\d+)?|nan|inf)")
_GROUP_COLUMNS = {"time", "cputime", "algbw", "busbw", "#wrong", "error"}
_GROUP_COLUMNS |= {"i_min", "i_max", "i_p99", "i_cv%"}


@dataclass(frozen=True)
class Timing:
    time_us: float
    algbw: float
    busbw: float
    wrong: float | None
    """Bad elements; None where the data was not checked, or only a deviation is printed."""


@dataclass(frozen=True)
class Row:
    size: int
    data_type: str
    out_of_place: Timing | None
    in_place: Timing | None

    @property
    def timings(self) -> list[Timing]:
        return [timing for timing in (self.out_of_place, self.in_place) if timing]


@dataclass
class Table:
    rows: list[Row] = field(default_factory=list)
    ranks: list[tuple[int, str]] = field(default_factory=list)
    """The device lines, as rank and host."""
    out_of_bounds: int | None = None
    average_busbw: float | None = None
    failures: list[str] = field(default_factory=list)

    @property
    def finished(self) -> bool:
        return self.out_of_bounds is not None and self.average_busbw is not None

    @property
    def wrong(self) -> float:
        return sum(timing.wrong or 0 for row in self.rows for timing in row.timings)

    @property
    def separate_jobs(self) -> int:
        """More than one means a binary built without MPI: every process ran alone."""
        return sum(rank == 0 for rank, _ in self.ranks)


def arguments(sweep: Sweep, data_type: str) -> list[str]:
    flags = {
        "-b": sweep.first_size,
        "-e": sweep.last_size,
        "-f": sweep.factor,
        "-g": sweep.gpus_per_process,
        "-w": sweep.warmups,
        "-n": sweep.iterations,
        "-c": sweep.data_checks,
        "-d": data_type,
        # Older builds answer a flag that they lack with their usage text, so pass few.
        "-N": sweep.cycles if sweep.cycles > 1 else None,
        "-T": sweep.collective_timeout,
    }
    return [
        word for flag, value in flags.items() if value is not None for word in (flag, str(value))
    ]


def parse(lines: Iterable[str]) -> Table:
    reader = _Reader()
    for line in lines:
        reader.read(_RANK_TAG.sub("", without_colour(line)).rstrip("\r\n"))
    return reader.table


class _Reader:
    def __init__(self) -> None:
        self.table = Table()
        self._columns: list[str] = []
        self._groups = 2
        self._has_root = True
        self._started = ""  # The part of a row that was printed before a debug message.

    def read(self, line: str) -> None:
        if failure := ("Test " in line or "ERROR" in line) and _FAILURE.search(line[:2000]):
            self.table.failures.append(failure[0].strip())
        elif "NCCL " in line and (debug := _DEBUG.search(line)):
            self._started += self._before_host(line[: debug.start()])
        elif line.strip():
            started, self._started = self._started, ""
            if line.lstrip().startswith("#"):
                self._read_row(started)
                self._read_comment(line.lstrip())
            elif _ROW_START.match(line):
                self._read_row(started)
                self._read_row(line)
            else:
                self._read_row(started + line)

    def _before_host(self, text: str) -> str:
        """The host name is glued to the last cell, as in -1node01, and may start with a digit."""
        hosts = {host for _, host in self.table.ranks if host in text}
        if not hosts or not (self._started or _ROW_START.match(text)):
            return ""
        return text[: min(text.rfind(host) for host in hosts)]

    def _read_comment(self, line: str) -> None:
        words = line[1:].split()
        if device := _DEVICE.match(line):
            self.table.ranks.append((int(device[1]), device[2]))
        elif words[:2] == ["size", "count"] and "busbw" in words:
            named = [word for word in words if word in _GROUP_COLUMNS]
            self._groups, self._has_root = named.count("busbw"), "root" in words
            self._columns = named[: len(named) // self._groups]
        elif footer := _OUT_OF_BOUNDS.match(line):
            self.table.out_of_bounds = (self.table.out_of_bounds or 0) + int(footer[1])
        elif average := _AVERAGE.match(line):
            self.table.average_busbw = float(average[1])

    def _read_row(self, line: str) -> None:
        if not self._columns or not _ROW_START.match(line):
            return
        size, _, data_type, *cells = line.replace("*", " ").split()
        # Some collectives leave the reduction blank although the header names it.
        cells = cells[1:] if cells and cells[0].isalpha() else cells
        numbers = next((at for at, cell in enumerate(cells) if not _is_cell(cell)), len(cells))
        width, rooted = len(self._columns), self._has_root
        groups = [cells[rooted + at * width :][:width] for at in range(self._groups)]
        if numbers < rooted + width * self._groups:
            return
        timings = [self._timing(dict(zip(self._columns, group, strict=True))) for group in groups]
        if all(timings):
            out_of_place = timings[0] if self._groups > 1 else None
            self.table.rows.append(Row(int(size), data_type, out_of_place, timings[-1]))

    def _timing(self, cells: dict[str, str]) -> Timing | None:
        time = cells.get("time") or cells.get("cputime", "N/A")
        figures = time, cells.get("algbw", "N/A"), cells["busbw"]
        if "N/A" in figures:
            return None
        wrong = cells.get("#wrong", "N/A")
        time_us, algbw, busbw = map(float, figures)
        return Timing(time_us, algbw, busbw, None if wrong == "N/A" else float(wrong))


def _is_cell(text: str) -> bool:
    return text == "N/A" or bool(_NUMBER.fullmatch(text))
