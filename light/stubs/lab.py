"""Stands in for the lab. Where the full distribution is installed too, its package wins."""

from perfkit.errors import PerfkitError


class LabNotInstalled(PerfkitError, ModuleNotFoundError):
    pass


raise LabNotInstalled(
    "this needs perfkit's lab, which the light install leaves out; "
    "run `pip uninstall perfkit-tracker`, and then `pip install .` in a clone of perfkit",
    name=__name__,
)
