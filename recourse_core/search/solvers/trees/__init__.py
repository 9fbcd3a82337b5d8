"""The exact solver for tree ensembles."""
