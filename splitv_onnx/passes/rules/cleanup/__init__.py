"""Rules that simplify what exporters leave, so that the others can see the pattern."""
