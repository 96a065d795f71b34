"""How often a profile names the function in which a slowdown was planted, and how long it takes.

usage: python -m tools.why_figures [planted|identical] [--first N] [--runs N] [--quiet] [--python P]

It starts a CPU hog for each core, unless it is told to be quiet.
"""
