"""Finds the levels of each series, and the changes between them that deserve an alert."""
