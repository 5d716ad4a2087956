"""Clusters on one machine, for trying and testing cvs."""
