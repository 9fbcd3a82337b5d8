"""A compiled local search for networks that are small enough to score one point at a time."""
