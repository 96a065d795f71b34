"""Runs graphs: the tuned program, and the reference that judges it."""
