"""Finds and calls the user's function."""

import importlib
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from operator import attrgetter
from pathlib import Path
from typing import Any

import torch

from perfkit.errors import PerfkitError

_CONTRACT = "make it return (a torch.nn.Module, its example inputs)"


@contextmanager
def user_code(spec: str) -> Iterator[None]:
    """Let the user's code import its neighbours, and keep its prints out of our output."""
    folder = str(_located(spec)[0])
    sys.path.insert(0, folder)
    importlib.invalidate_caches()
    try:
        with redirect_stdout(sys.stderr), torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)  # Weights that are not loaded are then the same in every process.
            yield
    finally:
        sys.path.remove(folder)


@contextmanager
def explaining(failure: str, remedy: str) -> Iterator[None]:
    """Turn whatever the user's code raises into one line."""
    try:
        yield
    except (Exception, SystemExit) as error:
        first_line = str(error).strip().partition("\n")[0][:300]
        cause = f"{type(error).__name__}: {first_line}" if first_line else type(error).__name__
        raise PerfkitError(f"{failure} ({cause}); {remedy}") from error


def call_factory(spec: str) -> tuple[torch.nn.Module, Any]:
    _, module_name, function_name = _located(spec)
    with explaining(f"cannot import {module_name}", "run perfkit where Python can import it"):
        source = importlib.import_module(module_name)
    with explaining(f"cannot find {function_name}", "name a function of that module"):
        factory = attrgetter(function_name)(source)
    if not callable(factory) or isinstance(factory, torch.nn.Module):
        raise PerfkitError(f"it is {_kind(factory)}; name a function, and {_CONTRACT}")
    with explaining("calling it failed", "it must run without arguments"):
        returned = factory()
    match returned:
        case (torch.nn.Module() as module, examples):
            return module, examples
    raise PerfkitError(f"it returned {_kind(returned)}; {_CONTRACT}")


def _located(spec: str) -> tuple[Path, str, str]:
    """Return the folder to import from, the module and the function. The module may be a path."""
    module, _, function = spec.rpartition(":")
    if module.endswith(".py") or "/" in module:
        path = Path(module.removesuffix(".py")).expanduser().absolute()
        return path.parent, path.name, function
    return Path.cwd(), module, function


def _kind(thing: object) -> str:
    if isinstance(thing, tuple):
        return f"({', '.join(type(part).__name__ for part in thing)})"
    return "None" if thing is None else f"one {type(thing).__name__}"
