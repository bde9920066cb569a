"""Running models to learn about them: made-up inputs, comparing, timing, verifying."""
