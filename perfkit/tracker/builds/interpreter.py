"""Finding a Python, and what is installed in it."""

import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterable
from importlib import metadata
from os.path import expanduser
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlparse

from packaging.utils import canonicalize_name

from perfkit.errors import PerfkitError

_PROBE = """
import json, platform, site, sys, sysconfig
sites = [each for each in sys.path if each in site.getsitepackages() + [site.USER_SITE]]
build = [sys.version, sys.abiflags, sys.base_prefix, sysconfig.get_config_var('CC')]
print(json.dumps([sys.executable, platform.python_version(), sys.path[1:], sites, build]))
"""
_OLDEST = (3, 8)
_INFO_NAMES = ("*.dist-info", "*.egg-info", "EGG-INFO")


class Interpreter(NamedTuple):
    executable: str
    version: str
    path: list[str]
    """Its `sys.path`."""
    site_packages: list[str]
    build: list[str]
    """What tells it from another of the same version, such as a free-threaded one."""

    @property
    def series(self) -> str:
        """The version as asv writes it, such as `3.11`."""
        return ".".join(self.version.split(".")[:2])


def find_python(python: str) -> Interpreter:
    """Find the interpreter for a version such as `3.12` or `pypy3.10`, a command or a path."""
    if python == "same":
        python = os.environ.get("PERFKIT_PYTHON") or python
    own = f"{sys.version_info.major}.{sys.version_info.minor}"
    command = f"python{python}" if python[:1].isdigit() and os.sep not in python else python
    executable = sys.executable if python in ("same", own) else shutil.which(expanduser(command))
    if executable is None:
        raise PerfkitError(f"No executable found for python {python}")
    return inspect_python(os.path.abspath(executable))


def inspect_python(executable: str) -> Interpreter:
    variables = {name: text for name, text in os.environ.items() if name != "PYTHONPATH"}
    try:
        done = subprocess.run(
            [executable, "-c", _PROBE], env=variables, cwd="/", capture_output=True, check=True
        )
        found = Interpreter(*json.loads(done.stdout.splitlines()[-1]))
    except (OSError, subprocess.CalledProcessError, ValueError, IndexError):
        # A version manager leaves commands on the PATH for Pythons that are not active.
        raise PerfkitError(f"{executable} does not run as a Python") from None
    if tuple(map(int, found.series.split("."))) < _OLDEST:
        raise PerfkitError(
            f"{executable} is Python {found.series}, and benchmarks need 3.8 or later"
        )
    return found


def distributions(path: Iterable[str | Path]) -> dict[str, metadata.Distribution]:
    """List the installed distributions by canonical name. The first on the path hides the rest."""
    # importlib trusts its last listing while a folder's mtime is the same, and a copy keeps that.
    infos = (at for folder in path for name in _INFO_NAMES for at in Path(folder).glob(name))
    found: dict[str, metadata.Distribution] = {}
    for info in infos:
        each = metadata.Distribution.at(info)
        # Parsing every package's metadata is slow, and a wheel's folder already gives the name.
        is_named = info.suffix == ".dist-info" and (info / "METADATA").exists()
        if name := info.stem.rpartition("-")[0] if is_named else each.metadata["Name"]:
            found.setdefault(canonicalize_name(name), each)
    return found


def version_of(distribution: metadata.Distribution) -> str:
    found = re.search(r"^Version: *(\S+)", distribution.read_text("METADATA") or "", re.MULTILINE)
    return found[1] if found else distribution.version or "unknown"


def installed_from(distribution: metadata.Distribution) -> Path | None:
    """The local file or directory that was given to the installer, if the package came from one."""
    return local_path(json.loads(distribution.read_text("direct_url.json") or "{}").get("url", ""))


def local_path(url: str) -> Path | None:
    return Path(unquote(urlparse(url).path)).resolve() if url.startswith("file:") else None
