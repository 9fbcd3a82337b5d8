"""The exact solver for additive models."""
