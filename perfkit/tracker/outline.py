"""The functions and the other names that a Python file defines, each with what it says."""

import ast
import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


@dataclass(frozen=True)
class Definition:
    name: str
    """Dotted, as in `Class.method` and `outer.inner`."""
    first: int
    """The first line, which may be a decorator's."""
    last: int
    digest: str
    """It ignores the name, comments, docstrings, annotations, layout and inner functions."""
    mentions: frozenset[str] = frozenset()
    """The names and attributes that it uses."""


@dataclass
class Outline:
    lines: list[str] = field(default_factory=list)
    functions: list[Definition] = field(default_factory=list)
    """Each comes before those inside it. A name may recur, as a property's setter does."""
    values: list[Definition] = field(default_factory=list)
    """What a module or a class binds by assignment or import, by its undotted name."""

    @staticmethod
    def of(source: bytes) -> "Outline":
        """A file that this Python cannot parse has no definitions."""
        outline = Outline([line.decode(errors="replace") for line in source.splitlines()])
        try:
            outline._add(ast.parse(source), "", is_local=False)
        except (SyntaxError, ValueError, RecursionError):
            return Outline(outline.lines)
        return outline

    def function_at(self, line: int) -> Definition | None:
        """The innermost function round a line."""
        return next((at for at in reversed(self.functions) if at.first <= line <= at.last), None)

    def _add(self, scope: ast.AST, prefix: str, *, is_local: bool) -> None:
        for node in ast.iter_child_nodes(scope):
            if isinstance(node, _FUNCTIONS):
                body = node.body[ast.get_docstring(node) is not None :]
                first = min(each.lineno for each in (node, *node.decorator_list))
                parts = [*node.decorator_list, node.args, *body]
                self.functions.append(
                    replace(_define(prefix + node.name, node, parts), first=first)
                )
                self._add(node, f"{prefix}{node.name}.", is_local=True)
            elif isinstance(node, ast.ClassDef):
                self._add(node, f"{prefix}{node.name}.", is_local=is_local)
            elif isinstance(node, ast.Assign | ast.AnnAssign | ast.AugAssign):
                if node.value and not is_local:
                    targets = node.targets if isinstance(node, ast.Assign) else [node.target]
                    names = (at for each in targets for at in ast.walk(each))
                    self.values += [
                        _define(at.id, node, [node.value])
                        for at in names
                        if isinstance(at, ast.Name)
                    ]
            elif isinstance(node, ast.Import | ast.ImportFrom):
                source = ast.Constant(getattr(node, "module", None))
                self.values += [
                    _define(each.asname or each.name, node, [source, each])
                    for each in node.names
                    if not is_local
                ]
            elif not isinstance(node, ast.expr):
                self._add(node, prefix, is_local=is_local)


def _define(name: str, node: ast.stmt, parts: Sequence[ast.AST]) -> Definition:
    mentions: set[str] = set()

    def words(value: object) -> Iterator[str]:
        if isinstance(value, list):
            yield "["
            for each in value:
                yield from words(each)
            yield "]"
        elif isinstance(value, _FUNCTIONS):
            yield value.name
        elif isinstance(value, ast.AST):
            if isinstance(value, ast.Name | ast.Attribute):
                mentions.add(value.id if isinstance(value, ast.Name) else value.attr)
            yield type(value).__name__
            for key, each in ast.iter_fields(value):
                yield from words(None if key == "annotation" else each)
        else:
            yield hex(value) if isinstance(value, int) else repr(value)

    digest = hashlib.sha256(ascii([*words([*parts])]).encode()).hexdigest()[:16]
    return Definition(
        name, node.lineno, node.end_lineno or node.lineno, digest, frozenset(mentions)
    )
