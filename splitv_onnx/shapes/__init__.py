"""Proving types and shapes, one node at a time."""
