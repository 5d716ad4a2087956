"""The `hccl` section of the config file."""

import msgspec

from cvs.config.cluster import Cluster
from cvs.config.document import Document


class HcclSettings(msgspec.Struct, frozen=True):
    pass


def settings(file: Document, cluster: Cluster) -> HcclSettings:
    return msgspec.convert(file.data["hccl"], HcclSettings)
