"""Writing a model for a target."""
