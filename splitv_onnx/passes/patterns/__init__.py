"""Pieces of graph that several rules read and write."""
