"""The `training` section of the config file."""

import msgspec

from cvs.config.cluster import Cluster
from cvs.config.document import Document


class TrainingSettings(msgspec.Struct, frozen=True):
    pass


def settings(file: Document, cluster: Cluster) -> TrainingSettings:
    return msgspec.convert(file.data["training"], TrainingSettings)


def from_upstream(file: Document) -> None:
    """Rewrite ROCm/cvs's shapes into ours, before the schema sees them."""
