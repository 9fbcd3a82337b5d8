"""Auditing a model and its search."""
