"""The names under which our nodes stand in a graph."""

DOMAIN = "ai.splitv"
DOMAIN_VERSION = 1
OP_TYPE = "SplitV"
PENDING_DOMAIN = "ai.splitv.pending"
"""Marks a split that a rewrite has made and that awaits emitting. It is never stored."""
