"""The cluster file, the config file and the platform profiles, checked and typed."""

from cvs.config.cluster import Cluster, Node, load_cluster
from cvs.config.platform import Platform
from cvs.config.settings import Config, load_config

__all__ = ["Cluster", "Config", "Node", "Platform", "load_cluster", "load_config"]
