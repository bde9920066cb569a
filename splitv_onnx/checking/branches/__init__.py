"""Reaching both sides of every If."""
