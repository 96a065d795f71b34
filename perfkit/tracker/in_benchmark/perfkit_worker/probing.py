"""Compiles edited modules with probes, which tell the tracer when a run meets an edit.

Importing this module turns that on. The tracer is not shown its reading of the source. Any other,
as by `inspect`, is in the footprint, and makes even a comment count.
"""

from __future__ import annotations

import ast
import builtins
import inspect
import json
import os
import re
import sys
import types
from importlib.machinery import SourceFileLoader
from typing import Any

from .marks import mark

_PROBE = "__perfkit_probe__"
# These libraries make programs of docstrings.
_READS_DOCSTRINGS = re.compile(r"/(ply|sly|fire|docstring_parser)/|/doctest\.py$")


class Prober:
    """Every edited module calls the one instance, which is among the builtins."""

    def __init__(self, plan: dict[str, Any]) -> None:
        self.modules: dict[str, dict[str, Any]] = plan["modules"]
        self.docstrings, self.methods = set(plan["docstrings"]), set(plan["methods"])
        self.own = tuple(plan["own"])
        words = [*(["__doc__", "getdoc"] if self.docstrings else [])]
        words += [f"attr\\(.*[\"']{re.escape(name)}[\"']" for name in self.methods]
        self.readers = re.compile("|".join(words).encode()) if words else None
        self.told: set[str] = set()
        self.compiled: dict[str, dict[str, Any]] = {}
        """By the path in a frame's code."""
        self.is_calling = True
        """Whether a benchmark is being called, as it always is in a child process."""

    def __call__(self, finding: str) -> None:
        if finding not in self.told:
            self.told.add(finding)
            mark(f"probe/{finding}")

    def docstring(self, value: Any) -> Any:
        if isinstance(value, str) and inspect.cleandoc(value) in self.docstrings:
            self("loads")
        return value

    def method(self, name: str) -> str:
        self("loads")
        return name

    def code_of(self, name: str, path: str) -> types.CodeType | None:
        """Give a module's code, unless it needs no probe."""
        real = os.path.realpath(path)
        if self.docstrings and _READS_DOCSTRINGS.search(real):
            self("loads")
        probes = self.modules.get(real)
        if not (probes or (self.readers and real.startswith(self.own))):
            return None
        source = read_unseen(path)
        if not (probes or (self.readers and self.readers.search(source))):
            return None
        tree = Instrumenter(self, probes or {}).visit(ast.parse(source, path))
        mark(f"compiled/{real}")
        if probes:
            if probes["has_changed_statements"]:
                self("loads" if self.is_calling or path in self.compiled else "imports")
            self.compiled[path] = probes
            self.watch_names(sys.modules.get(name), probes)
        code: types.CodeType = compile(
            ast.fix_missing_locations(tree), path, "exec", dont_inherit=True
        )
        return code

    def watch_names(self, module: Any, probes: dict[str, Any]) -> None:
        names = {*probes["names"], *(["__dict__"] if probes["has_changed_values"] else [])}
        if not names:
            return
        if type(module) is not types.ModuleType:
            self("loads")
            return

        def get(module: types.ModuleType, name: str) -> Any:
            if name in names:
                caller = sys._getframe(1)
                lines = self.compiled.get(caller.f_code.co_filename, {}).get("import_lines", ())
                is_import = str(caller.f_globals.get("__name__")).startswith("importlib._boot")
                if not (is_import or caller.f_lineno in lines):
                    self("loads")
            return types.ModuleType.__getattribute__(module, name)

        module.__class__ = type("module", (types.ModuleType,), {"__getattribute__": get})


class Instrumenter(ast.NodeTransformer):
    def __init__(self, prober: Prober, probes: dict[str, Any]) -> None:
        self.prober = prober
        self.functions = set(map(tuple, probes.get("functions", ())))
        self.statements = set(map(tuple, probes.get("statements", ())))
        self.writes_docstrings = False

    def visit(self, node: ast.AST) -> Any:
        if isinstance(node, ast.expr):
            return self.watch_reading(self.generic_visit(node)) if self.prober.readers else node
        was_writing = self.writes_docstrings
        # What passes one docstring into another does not act on it.
        if self.prober.docstrings and isinstance(
            node, (ast.FunctionDef, ast.Assign, ast.AugAssign)
        ):
            self.writes_docstrings |= any(is_docstring(at, ast.Store) for at in ast.walk(node))
        self.generic_visit(node)
        self.writes_docstrings = was_writing
        place = (node.lineno, node.col_offset) if isinstance(node, ast.stmt) else None
        if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef)) and place in self.functions:
            node.body.insert(ast.get_docstring(node) is not None, probe("runs"))
        if place not in self.statements:
            return node
        # Nothing may stand before an import from `__future__`.
        is_first = getattr(node, "module", "") == "__future__"
        if is_first:
            self.prober("loads")
        return node if is_first else [probe("loads"), node]

    def watch_reading(self, node: Any) -> Any:
        function = node.func if isinstance(node, ast.Call) else None
        called = getattr(function, "id", None) or getattr(function, "attr", None)
        named = node.args[1] if called in ("getattr", "hasattr") and node.args[1:] else None
        asked = named.value if isinstance(named, ast.Constant) else None
        if asked in self.prober.methods:
            node.args[1] = call("method", node.args[1])
        is_read = is_docstring(node, ast.Load) or called == "getdoc" or asked == "__doc__"
        is_watched = is_read and self.prober.docstrings and not self.writes_docstrings
        return call("docstring", node) if is_watched else node


def is_docstring(node: ast.AST, use: type[ast.AST]) -> bool:
    name = getattr(node, "attr", None) or getattr(node, "id", None)
    return name == "__doc__" and isinstance(getattr(node, "ctx", None), use)


def call(method: str, argument: ast.expr) -> ast.Call:
    return ast.Call(ast.Attribute(ast.Name(_PROBE, ast.Load()), method, ast.Load()), [argument], [])


def probe(finding: str) -> ast.stmt:
    return ast.Expr(call("__call__", ast.Constant(finding)))


def read_unseen(path: str) -> bytes:
    mark("search")
    with open(path, "rb") as file:
        return file.read()


def get_probed_code(loader: SourceFileLoader, name: str) -> types.CodeType | None:
    return prober.code_of(name, loader.get_filename(name)) or _get_code(loader, name)


prober = Prober(json.loads(read_unseen(os.environ["PERFKIT_PROBES"])))
_get_code = SourceFileLoader.get_code
setattr(builtins, _PROBE, prober)
SourceFileLoader.get_code = get_probed_code  # type: ignore[method-assign,assignment]
