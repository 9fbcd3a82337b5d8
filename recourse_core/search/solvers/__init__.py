"""The solvers, one for each kind of model."""
