"""Lanes of unequal widths, which lie end to end along one axis."""
