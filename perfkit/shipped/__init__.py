"""Models as they are shipped: an engine loads the user's own file, and perfkit only watches.

A suite imports this in the project's own environment. So it needs nothing but Python 3.10, numpy
and the engine that it is asked for.
"""
