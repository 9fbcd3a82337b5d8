"""Notices to the people who were refused: their reasons and their advice, in words that can be sent."""
