"""The paper on robust recourse under model shifts: its theorems, its baselines and its experiments."""
