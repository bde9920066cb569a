"""End-to-end time of real models: as exported, after each peer optimizer, and after ours."""
