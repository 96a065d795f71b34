"""Reads what was measured, from asv results or a CSV file."""
