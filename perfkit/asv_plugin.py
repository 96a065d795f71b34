"""Gives plain asv the environment type `source-tree`. List it as `".perfkit.asv_plugin"`."""

from perfkit.tracker.measuring.asv_side import source_tree  # noqa: F401 (asv finds the subclass)
