"""One pass over a log: which tools printed it, and which part is whose."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from cvs.config import Config, Platform
from cvs.judging.logfile import LogFile, spans, without_debug
from cvs.results import Findings
from cvs.results.findings import SIMULATED_STAMP
from cvs.text import printable, without_colour

LARGEST_PART = 16 << 20

_KEPT_OF_AN_END = 6000
_LONGEST_SIGNATURE = 4000
# As pdsh, clush and `srun --label` put before each line.
_LABEL = re.compile(r" *([A-Za-z0-9][\w.-]{0,252}):(?: |$)")


@dataclass(frozen=True)
class Bounds:
    config: Config
    platform: Platform


@dataclass(frozen=True)
class Case:
    """One run of one tool."""

    findings: Findings
    nodes: Sequence[str] = ()


@dataclass(frozen=True)
class Tool:
    name: str
    family: str
    claim: str
    words: tuple[str, ...]
    """Every line that `signs` takes holds one of these, which are quicker to look for."""
    signs: Callable[[str], object]
    judge: Callable[["Source", Bounds], Iterator[Case]]
    streams: bool = False
    """Its parser picks its own lines out of the whole log. Others get their part, as text."""


@dataclass
class Survey:
    parts: dict[Tool, list[list[str]]] = field(default_factory=dict)
    """Each part runs from a line of its tool to the first line of another."""
    overfull: set[Tool] = field(default_factory=set)
    simulated: bool = False
    excerpt: str = ""


@dataclass(frozen=True)
class Source:
    log: LogFile
    tool: Tool
    parts: Sequence[list[str]]

    def texts(self) -> Iterator[tuple[str | None, str]]:
        """The tool's output, with its host where the lines are labelled with one."""
        for part in self.parts:
            yield from _by_host(printable("".join(part)), self.tool)


def survey(log: LogFile, tools: Sequence[Tool]) -> Survey:
    found, first, last, length = Survey(), "", "", 0
    current: Tool | None = None
    before, sizes = "", dict.fromkeys(tools, 0)
    for block in log.blocks():
        first, last = first or block[:_KEPT_OF_AN_END], (last + block[-_KEPT_OF_AN_END:])
        last, length = last[-_KEPT_OF_AN_END:], length + len(block)
        found.simulated |= SIMULATED_STAMP in block
        for tool, text in _pieces(without_debug(block), tools, current):
            if tool is None:
                before = (before + text)[-_KEPT_OF_AN_END:]
                continue
            if tool is not current:
                found.parts.setdefault(tool, []).append([before])
                current, before = tool, ""
            sizes[tool] += 0 if tool.streams else len(text)
            if sizes[tool] > LARGEST_PART:
                found.overfull.add(tool)
            elif not tool.streams:
                found.parts[tool][-1].append(text)
    unseen = length - len(first)
    skipped = f"\n[... {unseen - len(last)} characters ...]\n" if unseen > len(last) else ""
    found.excerpt = printable(first + skipped + (last[-unseen:] if unseen else ""))
    return found


def _pieces(
    block: str, tools: Sequence[Tool], current: Tool | None
) -> Iterator[tuple[Tool | None, str]]:
    signed = {start: tool for tool in reversed(tools) for start in _signed_lines(block, tool)}
    at = 0
    for start in sorted(signed):
        if signed[start] is not current:
            yield current, block[at:start]
            current, at = signed[start], start
    yield current, block[at:]


def _signed_lines(block: str, tool: Tool) -> Iterator[int]:
    for start, end in spans(block, tool.words):
        line = without_colour(block[start : min(end, start + _LONGEST_SIGNATURE)])
        label = _LABEL.match(line)
        if tool.signs(line) or (label and tool.signs(line[label.end() :])):
            yield start


def _by_host(text: str, tool: Tool) -> list[tuple[str | None, str]]:
    lines = [line for line in text.splitlines(keepends=True) if line.strip()]
    hosts: dict[str, list[str]] = {}
    for label in filter(None, map(_LABEL.match, lines)):
        name = f"task-{label[1]}" if label[1].isdecimal() else label[1]
        hosts.setdefault(name, []).append(label.string[label.end() :])
    # A tool's own `name: value` lines look labelled too, but few of those are the tool's signs.
    signed = sum(any(map(tool.signs, own)) for own in hosts.values())
    if 2 * sum(map(len, hosts.values())) <= len(lines) or 2 * signed < len(hosts):
        return [(None, text)]
    return [(host, "".join(own)) for host, own in hosts.items()]
