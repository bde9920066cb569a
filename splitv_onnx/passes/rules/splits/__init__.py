"""Rules that make, move, merge or remove a split."""
