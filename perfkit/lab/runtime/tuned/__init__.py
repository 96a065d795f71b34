"""Tuned kernels, a family to a file. Every module here is found on first use."""
