"""Gives plain asv the environment type `source-tree`. List it as `".perfkit.asv_plugin"`."""

from perfkit.tracker.builds import source_tree  # noqa: F401 (asv finds the subclass)
