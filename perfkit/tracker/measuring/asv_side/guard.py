"""Sets up the import guard that each benchmark process starts with."""

import json
import re
from pathlib import Path
from typing import Any

from perfkit.tracker.measuring import in_benchmark


def guard_variables(conf: Any, tree: Path, *, built: bool) -> dict[str, str]:
    """The environment that makes a Python import the project from `tree`, or from its build."""
    project = re.sub(r"\W", "_", conf.project)
    roots = _import_roots(tree / (conf.repo_subdir or ""), project)
    # A module that only the checkout has must not leak into an older commit either.
    checkout = Path(getattr(conf, "checkout", conf.repo)) / (conf.repo_subdir or "")
    names = _module_names([*roots, *_import_roots(checkout, project)]) | {project, project.lower()}
    suite = Path(conf.benchmark_dir).resolve()
    guard = {
        "roots": [] if built else [str(root) for root in roots],
        "names": sorted(names - {suite.name}),
        "read_only": [str(suite)],
    }
    return {"PERFKIT_GUARD": json.dumps(guard), "ASV_PYTHONPATH": str(in_benchmark.DIRECTORY)}


def _import_roots(base: Path, project: str) -> list[Path]:
    if (base / project / "__init__.py").exists():
        return [base]
    # The package may lie one folder down, as in `lib/` or `python/`.
    nested = [found.parents[1] for found in sorted(base.glob(f"*/{project}/__init__.py"))]
    candidates = [root for root in (base / "src", *nested) if not (root / "__init__.py").exists()]
    return [root for root in dict.fromkeys([*candidates, base]) if root.is_dir()]


def _module_names(roots: list[Path]) -> set[str]:
    modules = {found.stem for root in roots for found in root.glob("*.py")}
    return modules | {found.parent.name for root in roots for found in root.glob("*/__init__.py")}
