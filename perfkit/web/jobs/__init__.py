"""Bisections queued from the page or the API."""
