"""perfkit's public API: the names in `__all__`, and `perfkit.bench`. All else is private."""

from importlib import import_module
from typing import Any

# Loaded on first use, so that `import perfkit` costs neither torch nor pandas.
_HOMES = {
    "PerfkitError": "perfkit.errors",
}

__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'perfkit' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
