"""The logs of collectives and of training, which their own families know how to judge."""

from collections.abc import Iterator

from cvs.collectives import logs
from cvs.judging.survey import Bounds, Case, Source, Tool
from cvs.tools import hccl_demo, nccl_tests, step_logs
from cvs.training import steps

# Every line that hccl_demo's parser acts on holds one of these, or is the wrapped end of one.
_HCCL_WORDS: tuple[str, ...] = (
    "[BENCHMARK]",
    "REPORT]",
    "collective=",
    "(B)",
    "float",
    "Processing data_size",
)
_HCCL_WORDS += ("which is", "error:", "failed on", "exit code")


def _nccl(source: Source, bounds: Bounds) -> Iterator[Case]:
    for table in nccl_tests.parse_all(source.log.lines()):
        limits = logs.nccl_limits(table, bounds.config, bounds.platform)
        yield Case(logs.judge_nccl(table, source.log.name, limits), table.hosts)


def _hccl(source: Source, bounds: Bounds) -> Iterator[Case]:
    report = hccl_demo.parse(source.log.lines_with(_HCCL_WORDS, after=2))
    yield Case(
        logs.judge_hccl(
            report,
            source.log.name,
            lambda row: logs.hccl_limit(row, bounds.config, bounds.platform),
        )
    )


def _training(source: Source, bounds: Bounds) -> Iterator[Case]:
    log = step_logs.parse(source.log.lines_with(step_logs.WORDS))
    yield Case(steps.judge(log, bounds.config.training.limits, node=source.log.name))


NCCL = Tool(
    "nccl-tests",
    "rccl",
    "The sweep is whole, its data right, and its bus bandwidth inside the limits.",
    ("nThread", "busbw", "busBw", "nccl_version", "Collective test", ": Test "),
    nccl_tests.SIGNATURE.search,
    _nccl,
    streams=True,
)
HCCL = Tool(
    "hccl_demo",
    "hccl",
    "Every result is whole, its data right, and its bandwidth inside the limits.",
    ("[BENCHMARK]", "REPORT]", "HCCL ", "Processing data_size", "B/s"),
    hccl_demo.SIGNATURE.search,
    _hccl,
    streams=True,
)
TRAINING = Tool(
    "training",
    "training",
    "Every step is done, the loss is finite and falls, and the speed is inside the limits.",
    ("step:", "iteration "),
    step_logs.framework_of,
    _training,
    streams=True,
)
