"""The tables and figures of the paper on robust recourse under model shifts."""
