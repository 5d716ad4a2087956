"""Tools that live in a container."""

from collections.abc import Iterable

from cvs.config import Cluster


def wrap(cluster: Cluster, command: str, variables: Iterable[str] = ()) -> str:
    """The shell command that runs a tool's shell command where the tools are.

    `variables` names exported variables, besides the cluster's own, that the tool must see.
    """
    return command
