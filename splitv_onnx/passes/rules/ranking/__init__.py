"""Rules for models that score many candidates for one user."""
