"""`nearest` against the peers, side by side."""
