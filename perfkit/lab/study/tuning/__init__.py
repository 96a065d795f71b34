"""The parts of `tune`. Only `measurer` runs anything, so the search can be simulated."""
