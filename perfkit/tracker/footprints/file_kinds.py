"""Tells kinds of files apart, by their names or their first bytes."""

import os
import re
from contextlib import suppress

NATIVE_SOURCE = re.compile(
    r"\.(c|cc|cpp|cxx|h|hh|hpp|hxx|inl|pyx|pxd|pxi|rs|f|f77|f90|f95|cu|cuh|zig|i|S)(\.in|\.src|\.tp)?$"
    r"|(^|/)(CMakeLists\.txt|meson\.build|Cargo\.(toml|lock))$"
)
"""What a Python extension, or any native program, may be compiled from."""
OTHER_COMPILED_SOURCE = re.compile(r"\.(go|java|kt|scala|cs|swift|hs|ml|nim|ts|tsx)$")
SCRIPT = re.compile(r"\.(py|pyc|js|mjs|cjs|rb|pl|pm|php|lua|sh|R|jl)$")
THIRD_PARTY_FOLDERS = {"site-packages", "dist-packages", "node_modules"}
INSTALLED = re.compile(r"(.*/(?:site|dist)-packages)/(.+)")
"""It parts a file of an installed Python package into its site folder and its name there."""
STANDARD_LIBRARY = re.compile(
    r".*/lib(?:64)?/(?:python|pypy)[\d.]+t?/(?!(?:site|dist)-packages)(.+)"
)

_COMPILED = re.compile(r"\.(so(\.[\d.]+)?|dylib|node|class|jar|wasm|dll)$")
_PROGRAM_STARTS = (b"\x7fELF", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe")
_ASIDE_FOLDER = re.compile(
    r"\..*|(docs?|documentation|examples?|samples?|tutorials?|tests?|testing|testdata|fixtures"
    r"|fuzz\w*|bench\w*|asv_bench|ci|tools|templates|changes|changelog|news)",
    re.IGNORECASE,
)
_DOCUMENT = re.compile(
    r"(^|/)(\.[^/]*|(README|LICEN[CS]E|COPYING|NOTICE|AUTHORS|CHANGE|CONTRIBUT|HISTORY|NEWS)[^/]*)$"
    r"|\.(md|rst|adoc)$|^(\.[^/]*|docs?)/"
)


def is_compiled(path: str) -> bool:
    if _COMPILED.search(path):
        return True
    with suppress(OSError):
        if os.path.isfile(path):
            with open(path, "rb") as file:
                return file.read(4) in _PROGRAM_STARTS
    return False


def is_code(path: str) -> bool:
    is_program = os.path.isfile(path) and os.access(path, os.X_OK)
    return bool(is_program or SCRIPT.search(path) or _COMPILED.search(path))


def is_environment(folder: str) -> bool:
    """Whether the folder is a virtual environment, or one of conda's."""
    return any(os.path.exists(f"{folder}/{name}") for name in ("pyvenv.cfg", "conda-meta"))


def is_aside(name: str) -> bool:
    """Whether a repository's file lies among its documents, examples, tests or tools."""
    return any(map(_ASIDE_FOLDER.fullmatch, name.split("/")[:-1]))


def is_document(name: str) -> bool:
    """Whether a repository's file is for people or for CI, and not for a program to load."""
    return bool(_DOCUMENT.search(name)) and not SCRIPT.search(name)
