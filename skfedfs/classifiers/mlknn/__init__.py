"""ML-kNN, which each client fits on its own rows."""
