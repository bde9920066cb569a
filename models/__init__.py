"""The real models that the optimizer is measured on. `python -m models` builds them."""
