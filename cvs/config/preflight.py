"""The `preflight` section of the config file."""

import msgspec

from cvs.config.cluster import Cluster
from cvs.config.document import Document


class PreflightSettings(msgspec.Struct, frozen=True):
    pass


def settings(file: Document, cluster: Cluster) -> PreflightSettings:
    return msgspec.convert(file.data["preflight"], PreflightSettings)


def from_upstream(file: Document) -> None:
    """Rewrite ROCm/cvs's shapes into ours, before the schema sees them."""
