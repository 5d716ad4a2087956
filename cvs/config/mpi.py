"""The `mpi` section of the config file."""

import msgspec

from cvs.config.cluster import Cluster
from cvs.config.document import Document


class MpiSettings(msgspec.Struct, frozen=True):
    pass


def settings(file: Document, cluster: Cluster) -> MpiSettings:
    return msgspec.convert(file.data["mpi"], MpiSettings)
