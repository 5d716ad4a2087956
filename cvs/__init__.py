"""Validates the network of a GPU cluster and names the part at fault."""

__version__ = "0.1.0"
