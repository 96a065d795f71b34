"""Finds the commit at which a benchmark changed."""
