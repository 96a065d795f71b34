"""Turns models written elsewhere into graphs."""
