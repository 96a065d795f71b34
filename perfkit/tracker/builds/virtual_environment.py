"""One build's virtual environment, which uv makes and fills."""

import os
import re
import shutil
import tomllib
import uuid
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path
from typing import Any, BinaryIO

from packaging.utils import canonicalize_name
from packaging.version import VERSION_PATTERN
from uv import find_uv_bin

from perfkit.tracker.builds import shelf
from perfkit.tracker.builds.index import Index
from perfkit.tracker.builds.interpreter import Interpreter, distributions, version_of
from perfkit.tracker.builds.packages import identify, requirement

# uv's hard links would let an edit of an installed file reach its cache. Copies share their blocks
# where the file system can. Without bytecode, a first import would be measured with its compiling.
UV_DEFAULTS = {"UV_LINK_MODE": "copy", "UV_COMPILE_BYTECODE": "1", "UV_NO_WRAP": "1"}
_CACHED_RELEASES = 4
_PIP_INSTALLED = re.compile(r'"name": "([^"]+)",\s+"version": "([^"]+)"')
_UV_INSTALLED = re.compile(r"Installing build requirement: ([\w.-]+)(?:==(\S+))?")


@dataclass
class VirtualEnvironment:
    """Each installation is kept as a layer, which later builds on the same side only link to.

    The two sides never share a file. A write through a link breaks the layer's seal.
    """

    prefix: Path
    base: Interpreter
    """Its packages can be imported too, after this environment's own."""
    index: Index
    variables: dict[str, str]
    run_process: Callable[..., str]
    cache: Path | None
    """uv's cache."""
    layers: Path | None
    recipe: str
    project: str
    """It is never taken from an index, though a package may depend on it."""
    key: str | None = None
    """This sums up the installations so far. It is None once anything else may have written."""
    used: set[tuple[str, str]] = field(default_factory=set)
    """The packages that were seen to be installed anywhere."""

    @property
    def python(self) -> Path:
        return self.prefix / "bin/python"

    @property
    def site_packages(self) -> Path:
        return next(self.prefix.glob("lib/*/site-packages"))

    def packages(self) -> dict[str, str]:
        return {name: identify(at) for name, at in distributions([self.site_packages]).items()}

    def create(self) -> None:
        shutil.rmtree(self.prefix, ignore_errors=True)
        self.uv("venv", "--relocatable", "--no-project", "-p", self.base.executable, self.prefix)
        lines = [f"import site; site.addsitedir({each!r})\n" for each in self.base.site_packages]
        # The name sorts last, so that the paths of this environment come before the base's.
        (self.site_packages / "~base.pth").write_text("".join(lines))
        for name in ("pip", "pip3"):
            self.python.with_name(name).write_text('#!/bin/sh\nexec "${0%/*}/python" -m pip "$@"\n')
            self.python.with_name(name).chmod(0o755)
        if not shutil.which("uv"):
            self.python.with_name("uv").symlink_to(find_uv_bin())
        self.key = shelf.digest(self.recipe, self.index.held_back)

    def install(self, requirements: Sequence[str], *options: str) -> None:
        """Install requirements, which are lines of a requirements file."""
        key = self.key and shelf.digest(self.key, requirements, options)
        if not (key and self.layers):
            self._install(requirements, options)
        else:
            side = self.prefix.parent.name[-1]
            layer, twin = (self.layers / f"{key}-{at}" for at in (side, "ab".replace(side, "")))
            if is_current(layer, self.index):
                _replace(self.prefix, layer / "env", _link)
            else:
                if is_current(twin, self.index):
                    _replace(self.prefix, twin / "env", shutil.copy2)
                else:
                    self._install(requirements, options)
                shelf.remove(layer)
                _replace(layer / "env", self.prefix, _link)
                keep(layer, self.index, self.packages().items())
        self.key = key

    def uninstall(self, *names: str) -> None:
        if present := self.packages().keys() & set(map(canonicalize_name, names)):
            self.uv("pip", "uninstall", *present)
            self.key = self.key and shelf.digest(self.key, sorted(present))

    def run(self, command: Sequence[str | Path], variables: dict[str, str], **options: Any) -> None:
        """Run a command, and note what any pip or uv under it installs, even to build with."""
        reports = Path(self.variables["TMPDIR"], f"reports-{uuid.uuid4().hex}")
        os.mkfifo(reports)  # Each pip would overwrite a file.
        asked = {"PIP_REPORT": str(reports), "RUST_LOG": "uv_dispatch=debug"}
        # The pipe ends when the last writer closes it, so it is held open here until then.
        with ThreadPoolExecutor(1) as pool, reports.open("r+b", buffering=0):
            reading = pool.submit(_read_all, reports.open("rb"))
            output = self.run_process(command, variables | asked, **options)
        for pattern, text in [(_PIP_INSTALLED, reading.result()), (_UV_INSTALLED, output)]:
            self.used.update((canonicalize_name(name), at) for name, at in pattern.findall(text))

    def resolve(self, requirements: Sequence[str], *options: str) -> list[dict[str, Any]]:
        """Give what uv would install today, as the packages of a pylock.toml."""
        output = Path(self.variables["TMPDIR"], f"pylock.{uuid.uuid4().hex}.toml")
        self._pip("compile", self._file("wanted.txt", requirements), "-qo", output, *options)
        return list(tomllib.loads(output.read_text()).get("packages", []))

    def uv(self, *arguments: str | Path) -> None:
        """Run uv with pip's configuration alone, so that it sees the indexes that we watch."""
        variables = {name: at for name, at in self.variables.items() if not name.startswith("UV_")}
        variables |= UV_DEFAULTS | self.index.settings.uv_variables() | self.constraints("UV")
        if "--no-compile-bytecode" in arguments:  # uv refuses to be told both.
            del variables["UV_COMPILE_BYTECODE"]
        cache = f"--cache-dir={self.cache}" if self.cache else "--no-cache"
        variables |= {"UV_PYTHON": str(self.python), "UV_NO_CONFIG": "1"}
        self.run([find_uv_bin(), cache, *arguments], variables)

    def constraints(self, tool: str) -> dict[str, str]:
        """Give the variables that keep PIP or UV from the releases that are held back."""
        if not self.index.held_back:
            return {}
        file = str(self._file("held-back.txt", self.index.held_back))
        return {
            f"{tool}_{key.upper().replace('-', '_')}": " ".join([*self.index.settings[key], file])
            for key in ("constraint", "build-constraint")
        }

    def count_releases(self, packages: Collection[tuple[str, str]]) -> None:
        """uv's cache only grows, so a package is cleared from it after a few releases."""
        for name, package in packages if self.cache else ():
            (seen := Path(f"{self.cache}-releases", name)).mkdir(parents=True, exist_ok=True)
            (seen / shelf.digest(package)).touch()
            if len(os.listdir(seen)) > _CACHED_RELEASES:
                self.uv("cache", "clean", name)
                shutil.rmtree(seen)

    def _install(self, requirements: Sequence[str], options: Sequence[str]) -> None:
        earlier, excluded = self.packages(), self._file("excluded.txt", [self.project])
        wanted = self._file("wanted.txt", requirements)
        with self._showing_the_base():
            self._pip("install", "-r", wanted, "--excludes", excluded, *options)
        packages = self.packages()
        overlapping = _overlapping(distributions([self.site_packages]))
        # uv installs in parallel, so which package's copy of a file is left would be chance.
        if any(packages[name] != earlier.get(name) for name in overlapping):
            for name in overlapping:
                self._pip("install", "--no-deps", "--reinstall", requirement(name, packages[name]))
        self.count_releases(packages.items())

    def _pip(self, *arguments: str | Path) -> None:
        options = self.index.settings.uv_options()
        self.uv("pip", *arguments, *options, "--refresh", "--no-sources")

    @contextmanager
    def _showing_the_base(self) -> Iterator[None]:
        """uv follows no `.pth` file, and would install again all that the base already has."""
        own, stubs = self.packages(), list[Path]()
        for name, found in distributions(self.base.site_packages).items():
            version = version_of(found)
            if name not in own and re.fullmatch(VERSION_PATTERN, version, re.X | re.I):
                stub = self.site_packages / f"{name.replace('-', '_')}-{version}.dist-info"
                stub.mkdir()
                about = found.read_text("METADATA") or found.read_text("PKG-INFO") or ""
                (stub / "METADATA").write_text(about)
                (stub / "RECORD").write_text(f"{stub.name}/METADATA,,\n{stub.name}/RECORD,,\n")
                stubs.append(stub)
        try:
            yield
        finally:
            for stub in (each for each in stubs if not (each / "WHEEL").exists()):
                shutil.rmtree(stub, ignore_errors=True)

    def _file(self, name: str, lines: Sequence[str]) -> Path:
        (path := Path(self.variables["TMPDIR"], name)).write_text("\n".join(lines))
        return path


def keep(
    directory: Path, index: Index, watched: Collection[tuple[str, str]], **note: object
) -> None:
    """Seal a folder that is good for as long as the indexes offer the same of these packages."""
    shelf.seal(directory, watched=list(watched), offers=index.offers(watched), **note)


def is_current(directory: Path, index: Index) -> bool:
    """Restore a kept folder, and tell whether making it again would give the same."""
    note = shelf.note_of(directory)
    is_offered = "offers" in note and index.offers(note["watched"]) == note["offers"]
    return is_offered and shelf.restore(directory) is not None


def _overlapping(installed: dict[str, metadata.Distribution]) -> list[str]:
    """Name the packages that hold one file in different versions, dependencies first as in pip."""
    holders = defaultdict(list)
    for name, each in installed.items():
        for line in (each.read_text("RECORD") or "").splitlines():
            path, _, content = line.partition(",")
            holders[path].append((name, content if content.strip(",") else name))
    shared = (each for each in holders.values() if len({content for _, content in each}) > 1)
    names = {name for each in shared for name, _ in each}

    def needed(name: str) -> int:
        required = (re.split(r"[^\w.-]", each)[0] for each in installed[name].requires or ())
        return len(names.intersection(map(canonicalize_name, required)))

    return sorted(sorted(names), key=needed)


def _read_all(stream: BinaryIO) -> str:
    with stream:
        return stream.read().decode(errors="replace")


def _replace(target: Path, source: Path, copy: Callable[[str, str], object]) -> None:
    shutil.rmtree(target, ignore_errors=True)
    shutil.copytree(source, target, symlinks=True, copy_function=copy)


def _link(source: str, target: str) -> None:
    try:
        os.link(source, target)
    except OSError:  # Some file systems have no hard links.
        shutil.copy2(source, target)
