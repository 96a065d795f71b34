"""Stands in for a module that needs the lab."""

import perfkit.lab  # noqa: F401 (this raises the error that says how to get the lab)
