"""Times a built `compare` of a README edit, cold and then warm, with two installations of perfkit.

usage: python -m tools.build_figures REPOSITORY OLD_PERFKIT NEW_PERFKIT [OPTION...]

The repository is an asv project, and is only cloned. The options are passed to `compare`.
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def compare(perfkit: str, folder: Path, options: list[str]) -> tuple[float, float]:
    """Return the wall time and the CPU time. All caches lie in the folder."""
    variables = os.environ | {"XDG_CACHE_HOME": str(folder), "XDG_DATA_HOME": str(folder)}
    variables.pop("PERFKIT_CACHE", None)
    started, used = time.monotonic(), cpu_seconds()
    command = [perfkit, "compare", "HEAD", *options]
    subprocess.run(command, cwd=folder / "project", env=variables, check=True, capture_output=True)
    return time.monotonic() - started, cpu_seconds() - used


def main(repository: str, old: str, new: str, *options: str) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folders = {old: Path(scratch, "old"), new: Path(scratch, "new")}
        for folder in folders.values():
            subprocess.run(["git", "clone", "-q", repository, folder / "project"], check=True)
            with next((folder / "project").glob("README*")).open("a") as readme:
                readme.write("\nOne more line.\n")
        for state in ("cold", "warm"):
            before, after = (compare(*each, list(options)) for each in folders.items())
            for clock, first, second in zip(("wall", "CPU"), before, after, strict=True):
                print(f"{state} {clock}: {first:.1f} s → {second:.1f} s, {second / first:.2f}×")


if __name__ == "__main__":
    main(*sys.argv[1:])
