"""Training a rigged model, to test an audit with."""
