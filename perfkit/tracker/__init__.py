"""Tracks any asv project: measuring, history, detection, verdicts and reports."""
