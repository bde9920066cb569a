"""The inputs of a run: those that the user gave, and made-up shapes, values and ids."""
