"""The parts of `tune`. Only `model_lab` runs anything; the logic sees it as a `Lab`."""
