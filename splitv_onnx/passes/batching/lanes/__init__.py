"""Lanes: how the search sees them in a graph, and how they lie in one tensor."""
