"""Inferring a whole model's types and shapes."""
