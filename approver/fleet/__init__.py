"""Serves every Cluster of a Cluster API management cluster, with one engine for each.

Start reading at `fleet.py`, which keeps a `Member` (`member.py`) running for each Cluster.
"""
