"""Spares later processes the compiling of a checkout, where Python is told to write no bytecode."""

from __future__ import annotations

import importlib.util
import json
import os
import py_compile
import sys
from contextlib import suppress

from .watching import loaded_modules


def compile_imported() -> None:
    """Nothing is written outside the checkout."""
    inside = json.loads(os.environ["PERFKIT_GUARD"])["checkout"] + os.sep
    for path in loaded_modules().values() if sys.dont_write_bytecode else ():
        is_own = path.startswith(inside) and path.endswith(".py")
        if is_own and not os.path.exists(importlib.util.cache_from_source(path)):
            with suppress(OSError, py_compile.PyCompileError):
                if os.path.realpath(path).startswith(inside):
                    py_compile.compile(path, doraise=True)
