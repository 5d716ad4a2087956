"""The config file: one section a family, each typed by its own module."""

import getpass
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cvs.config import document, fabric, rccl, rdma, schema
from cvs.config.cluster import Cluster

SECTIONS = ("rdma", "fabric", "rccl", "waive")


@dataclass(frozen=True)
class Config:
    rdma: rdma.RdmaSettings
    fabric: fabric.FabricSettings
    rccl: rccl.RcclSettings
    waivers: dict[str, str]
    written: frozenset[str]
    """The sections that the user's file has: asking for a family means that it applies."""
    notes: list[str]

    def waiver(self, check_name: str) -> str | None:
        """The reason for which a check such as test_link_speed[node03] is waived, if it is."""
        for pattern, reason in self.waivers.items():
            if re.fullmatch(re.escape(pattern).replace(r"\*", ".*") + r"(\[.*\])?", check_name):
                return reason
        return None


def config_schema() -> schema.Schema:
    sections: schema.Schema = {name: schema.load(name) | {"default": {}} for name in SECTIONS}
    return {"type": "object", "additionalProperties": False, "properties": sections}


def load_config(path: str | Path | None, cluster: Cluster) -> Config:
    """Read and check a config file; without one every default applies."""
    if path is None:
        return config_from({}, None, cluster)
    return config_from(document.read(Path(path), _placeholders(cluster)), Path(path), cluster)


def config_from(raw: Any, path: Path | None, cluster: Cluster) -> Config:
    """Check what a config file at `path` holds, or would hold."""
    file = document.check(path, raw, config_schema())
    return Config(
        rdma=rdma.settings(file),
        fabric=fabric.settings(file),
        rccl=rccl.settings(file, cluster),
        waivers=file.data["waive"],
        written=frozenset(name.lower() for name in raw),
        notes=file.notes,
    )


def _placeholders(cluster: Cluster) -> dict[str, str]:
    user = cluster.username or getpass.getuser()
    try:
        home = str(Path(f"~{user}").expanduser())
    except RuntimeError:  # The login exists on the nodes alone.
        home = f"/home/{user}"
    return {
        "user-id": user,
        "user": user,
        "home": home,
        "home-mount-dir": cluster.home_mount_dir_name,
        "node-dir-name": cluster.node_dir_name,
    }
