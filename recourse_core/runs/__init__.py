"""Writing and reading a run's folder."""
