"""Lends `perfkit.bench` to a suite whose environment has no perfkit of its own."""

from __future__ import annotations

import sys
from importlib.machinery import ModuleSpec
from pathlib import Path
from typing import Any

_PERFKIT = Path(__file__).resolve().parents[3]


class PerfkitLender:
    """The package comes without its `__init__`, which needs libraries that a suite does not."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name != "perfkit":
            return None
        if sys.version_info < (3, 10):  # noqa: UP036
            raise ImportError("perfkit.bench needs Python 3.10; list a newer one in `pythons`")
        spec = ModuleSpec(name, None, is_package=True)
        spec.submodule_search_locations = [str(_PERFKIT)]
        return spec


def lend_perfkit() -> None:
    """It is asked last, so the environment's perfkit wins, and so does a commit's."""
    sys.meta_path.append(PerfkitLender())
