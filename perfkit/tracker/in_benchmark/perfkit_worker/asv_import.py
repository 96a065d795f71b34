"""Imports asv_runner without the work that it does at import, which every pair would pay for."""

from __future__ import annotations

import importlib
import importlib.metadata
import importlib.util
import os
import sys
import types
from contextlib import suppress
from typing import Any

from .marks import mark


def import_pympler() -> Any:
    """asv_runner imports this in every process, and with it numpy, if that is installed."""
    with suppress(ImportError):
        return importlib.import_module("pympler.asizeof")


def may_hold_plugins(folder: str) -> bool:
    mark("search")
    with suppress(OSError):
        return any(name.startswith("asv_bench") for name in os.listdir(folder))
    return False


def import_asv_runner() -> None:
    read_all = importlib.metadata.distributions
    stand_in = types.ModuleType("pympler.asizeof")
    vars(stand_in)["asizeof"] = lambda *objects: import_pympler().asizeof(*objects)
    if importlib.util.find_spec("pympler"):
        sys.modules[stand_in.__name__] = stand_in
    # It reads every package's metadata, to look for plugins whose names start like this.
    if not any(map(may_hold_plugins, sys.path)):
        vars(importlib.metadata)["distributions"] = list
    try:
        importlib.import_module("asv_runner.discovery")
    finally:
        importlib.metadata.distributions = read_all
        sys.modules.pop(stand_in.__name__, None)
