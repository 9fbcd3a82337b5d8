"""The main job: its plan, the adviser, the steps of a run, and its summary and report."""
