"""Thin Prefect tasks: paths in, one call into the core, paths out."""
