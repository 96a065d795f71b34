"""Turns paired measurements into verdicts."""
