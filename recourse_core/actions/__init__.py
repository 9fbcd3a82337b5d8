"""What may change, rules across columns, and what changes cost."""
