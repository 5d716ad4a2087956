from pathlib import Path

from cvs.config.cluster import cluster_from
from cvs.config.settings import config_from


def cluster(nodes="node[01-04]", **keys):
    return cluster_from({"node_dict": {nodes: {}}} | keys, Path("cluster.json"))


def config(of=None, **sections):
    return config_from(sections, Path("config.json"), of or cluster())
