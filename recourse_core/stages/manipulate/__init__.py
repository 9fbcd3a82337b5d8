"""Training a rigged model, so that a team can test its own audit."""
