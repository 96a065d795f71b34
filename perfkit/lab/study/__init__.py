"""Experiments on one model: run it, explain it, ablate its rules."""
