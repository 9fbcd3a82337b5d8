"""Derived and linked columns, `require` and `policy` for compiled code: their bounds over a box of points."""
