"""Summaries, plots and HTML pages."""
