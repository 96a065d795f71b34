"""How often a profile names the function in which a slowdown was planted, and how long it takes.

usage: python -m tools.why_figures [planted|identical] [--first N] [--runs N] [--quiet] [--python P]
       python -m tools.why_figures packaging --clone DIR [--python P]

The first form starts a CPU hog for each core, unless it is told to be quiet. The second prints the
why of five performance commits of pypa/packaging.
"""
