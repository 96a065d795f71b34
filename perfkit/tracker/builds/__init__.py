"""Turns a revision into a build: a checkout, its packages and a copy of the suite."""
