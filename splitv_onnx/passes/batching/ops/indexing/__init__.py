"""Ops that pick elements by their numbers."""
