"""Ranges around advice, within which any mix of values is accepted. `finder` is the way in."""
