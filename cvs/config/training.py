"""The `training` section of the config file."""

import msgspec

from cvs.config.cluster import Cluster
from cvs.config.document import Document
from cvs.results import Limit


class Limits(msgspec.Struct, frozen=True, kw_only=True):
    """What a step log is held to. The speeds are medians after warm-up."""

    warmup_steps: int = 3
    step_time: Limit | None = None
    tflops_per_gpu: Limit | None = None
    tokens_per_gpu: Limit | None = None
    final_loss: Limit | None = None
    slowest_step: Limit | None = None
    """In percent above the median."""


class TrainingSettings(msgspec.Struct, frozen=True):
    limits: Limits = Limits()


def settings(file: Document, cluster: Cluster) -> TrainingSettings:
    return msgspec.convert(file.data["training"], TrainingSettings)


def from_upstream(file: Document) -> None:
    """Rewrite ROCm/cvs's shapes into ours, before the schema sees them."""
