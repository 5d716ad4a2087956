"""The `replay` section of the config file."""

import msgspec

from cvs.config.cluster import Cluster
from cvs.config.document import Document


class ReplaySettings(msgspec.Struct, frozen=True):
    pass


def settings(file: Document, cluster: Cluster) -> ReplaySettings:
    return msgspec.convert(file.data["replay"], ReplaySettings)
