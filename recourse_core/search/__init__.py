"""Searches that propose advice, and the last step that checks it."""
