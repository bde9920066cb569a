"""The faults of a model's splits, and their cures."""
