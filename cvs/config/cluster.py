"""The cluster file: which nodes there are and how to reach them."""

import getpass
import re
from pathlib import Path
from typing import Any

import msgspec

from cvs.config import document, ranges, schema
from cvs.config.platform import profiles
from cvs.config.schema import Key

_SECRET_NAME = re.compile(r"TOKEN|SECRET|PASS|CREDENTIAL|(?<![A-Z])KEY|APIKEY", re.IGNORECASE)


class Node(msgspec.Struct, frozen=True):
    name: str
    address: str
    port: int | None = None
    leaf: str | None = None
    backend_nics: tuple[str, ...] = ()
    backend_interfaces: tuple[str, ...] = ()


class Cluster(msgspec.Struct, frozen=True, kw_only=True):
    """The keys and their defaults are in schemas/cluster.json."""

    name: str
    nodes: dict[str, Node]
    platform: str | None = None
    username: str | None = None
    priv_key_file: str | None = None
    password: str | None = None
    jump_host: str | None = None
    known_hosts: str | None = None
    oversubscription: float
    ssh_config: str
    transport: str
    connect_timeout: float
    probe_timeout: float
    fanout: int
    env_vars: dict[str, str]
    simulated: bool
    home_mount_dir_name: str
    node_dir_name: str
    notes: list[str]

    def __repr__(self) -> str:
        return f"Cluster({self.name!r})"  # Tracebacks print arguments, and this one has secrets.

    @property
    def secrets(self) -> list[str]:
        values = [value for name, value in self.env_vars.items() if _SECRET_NAME.search(name)]
        return [*values, *filter(None, [self.password])]


def cluster_schema() -> schema.Schema:
    written = schema.load("cluster")
    platform = written["properties"]["platform"] | {"enum": list(profiles())}
    return written | {"properties": written["properties"] | {"platform": platform}}


def load_cluster(path: str | Path) -> Cluster:
    """Read and check a cluster file. InputError names the file, the key and the remedy."""
    return cluster_from(document.read(Path(path), {"user-id": getpass.getuser()}), Path(path))


def cluster_from(raw: Any, path: Path) -> Cluster:
    """Check what a cluster file at `path` holds, or would hold."""
    file = document.check(path, raw, cluster_schema())
    nodes = _nodes(file)
    if file.data["transport"] == "local" and len(nodes) > 1:
        raise file.refuse(("transport",), "'local' reaches this machine alone; list one node")
    derived = {"nodes": nodes, "notes": file.notes}
    return msgspec.convert({"name": path.stem} | file.data | derived, Cluster)


def _nodes(file: document.Document) -> dict[str, Node]:
    nodes: dict[str, Node] = {}
    seen: set[str] = set()
    for pattern, own in file.data["node_dict"].items():
        key = ("node_dict", pattern)
        names = _expand(file, key, pattern)
        if "vpc_ip" in own and len(names) > 1:
            raise file.refuse((*key, "vpc_ip"), "one address for many nodes; list each apart")
        nics = _devices(file, key, own, "backend_nics")
        interfaces = _devices(file, key, own, "backend_interfaces")
        port = own.get("port", file.data.get("port"))
        for name in names:
            if name.lower() in seen:
                raise file.refuse(key, f"{name} is listed twice; keep one")
            seen.add(name.lower())
            address = own.get("vpc_ip", name)
            nodes[name] = Node(name, address, port, own.get("leaf"), nics, interfaces)
        if len(nodes) > ranges.MOST_NAMES:
            raise file.refuse(key, f"more than the limit of {ranges.MOST_NAMES} nodes")
    return nodes


def _devices(file: document.Document, node: Key, own: dict[str, Any], kind: str) -> tuple[str, ...]:
    key, patterns = ((*node, kind), own[kind]) if kind in own else ((kind,), file.data.get(kind))
    names = [name for pattern in patterns or () for name in _expand(file, key, pattern)]
    if len(set(names)) < len(names):
        raise file.refuse(key, "lists a device twice; keep one")
    return tuple(names)


def _expand(file: document.Document, key: Key, pattern: str) -> list[str]:
    try:
        return ranges.expand(pattern)
    except ValueError as error:
        raise file.refuse(key, f"{pattern!r}: {error}") from None
