"""What results.json holds. Fields may be added; none may be renamed, retyped or removed."""

from typing import Literal

from msgspec import Struct, field

FORMAT_VERSION = 1

Status = Literal["passed", "failed", "error", "skipped"]
Verdict = Literal["pass", "fail", "incomplete"]
Label = str | int

UNKNOWN_CAUSE = "unknown"


class Limit(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Bounds in the unit of the measurement, and who set them."""

    min: float | None = None
    max: float | None = None
    source: str


class Measurement(Struct, frozen=True):
    """One number. A null limit means that none is set."""

    name: str
    value: float
    unit: str
    labels: dict[str, Label] = field(default_factory=dict)
    limit: Limit | None = None


class Suspect(Struct, kw_only=True, omit_defaults=True):
    """A part at fault. A path lists its ends in `ends`; `evidence` holds check ids."""

    kind: Literal["node", "nic", "leaf", "path"]
    node: str | None = None
    device: str | None = None
    direction: Literal["send", "receive", "both"] | None = None
    leaf: str | None = None
    ends: list[str] = field(default_factory=list)
    symptom: str = ""
    cause: str
    remedy: str
    evidence: list[str] = field(default_factory=list)

    @property
    def part(self) -> str:
        if self.kind == "path":
            return " <-> ".join(self.ends)
        return " ".join(filter(None, (self.node, self.device))) or self.leaf or ""


class Output(Struct, frozen=True):
    """A command and what it printed; the exit status is null if it never gave one."""

    node: str
    command: str
    exit_status: int | None
    text: str


class Table(Struct, frozen=True):
    """Detail that is no number with a limit, such as the slowest flows of a trial."""

    title: str
    columns: list[str]
    rows: list[list[str]]


class Check(Struct, kw_only=True):
    """One pytest item. `cleared` lists nodes shown healthy although the check did not pass."""

    id: str
    family: str
    nodes: list[str]
    status: Status
    message: str
    measurements: list[Measurement] = field(default_factory=list)
    claim: str = ""
    suspects: list[Suspect] = field(default_factory=list)
    outputs: list[Output] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)
    facts: dict[str, dict[str, str]] = field(default_factory=dict)
    cleared: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    waiver: str | None = None
    simulated: bool = False
    finished: str = ""
    seconds: float = 0.0

    @property
    def name(self) -> str:
        """The id without its file: test_links_active[node03]."""
        return self.id.partition("::")[2] or self.id

    @property
    def function(self) -> str:
        return self.name.partition("[")[0]

    @property
    def bad(self) -> bool:
        return self.status in ("failed", "error")


class Run(Struct, kw_only=True):
    """One run. `finished` is empty if it was killed; `not_run` lists checks that it left out."""

    schema: int
    verdict: Verdict
    simulated: bool
    version: str = ""
    cluster: str = ""
    nodes: list[str] = field(default_factory=list)
    started: str = ""
    finished: str = ""
    notes: list[str] = field(default_factory=list)
    not_run: list[str] = field(default_factory=list)
    suspects: list[Suspect]
    good_nodes: list[str]
    checks: list[Check]  # Last, so that a running suite can append to the file.
