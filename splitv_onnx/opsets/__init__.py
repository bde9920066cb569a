"""Moving a model between opsets."""
