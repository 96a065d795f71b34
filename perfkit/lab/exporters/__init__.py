"""Writes a graph in the formats that other engines read."""
