"""Reading tables, column types and the built-in data sets."""
