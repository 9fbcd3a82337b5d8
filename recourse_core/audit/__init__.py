"""Gaps between groups, realism of advice, and the test for manipulation."""
