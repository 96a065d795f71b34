"""The functions and the other names that a source file defines, each with what it says."""

import ast
import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

MODULE = "<module>"
"""The name of the code that runs when a Python file is imported, its class bodies included."""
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
    """Every word that it uses, whatever the word stands for."""
    uses: frozenset[str] = frozenset()
    """The dotted names that it looks up in its module. A method's `self.x` is `Class.x`."""
    decorators: str = ""
    """Their digest."""
    imported: str | None = None
    """For an import, the dotted name of what it binds, with a relative one's leading dots."""


@dataclass
class Outline:
    lines: list[str] = field(default_factory=list)
    functions: list[Definition] = field(default_factory=list)
    """Each comes before those inside it. A name may recur, as a property's setter does."""
    values: list[Definition] = field(default_factory=list)
    """What a module or a class binds by assignment or import."""
    bases: dict[str, list[str]] = field(default_factory=dict)
    """The dotted names of each class's bases."""
    module: Definition | None = None

    @staticmethod
    def of(source: bytes) -> "Outline":
        """A file that this Python cannot parse has no definitions."""
        outline = Outline([line.decode(errors="replace") for line in source.splitlines()])
        try:
            tree = ast.parse(source)
            outline._add(tree, "", None)
            outline.module = _define(MODULE, 1, len(outline.lines), _body(tree))
        except (SyntaxError, ValueError, RecursionError):
            return Outline(outline.lines)
        return outline

    def function_at(self, line: int) -> Definition | None:
        """The innermost function round a line."""
        return next((at for at in reversed(self.functions) if at.first <= line <= at.last), None)

    def _add(self, scope: ast.AST, prefix: str, local: frozenset[str] | None) -> None:
        """`local` holds the variables of the functions round the scope, if there are any."""
        for node in ast.iter_child_nodes(scope):
            if isinstance(node, _FUNCTIONS):
                inner = (local or frozenset()) | _variables(node)
                self.functions.append(_function(node, prefix, inner, is_nested=local is not None))
                self._add(node, f"{prefix}{node.name}.", inner)
            elif isinstance(node, ast.ClassDef):
                self.bases[prefix + node.name] = [*filter(None, map(_dotted, node.bases))]
                self._add(node, f"{prefix}{node.name}.", local)
            elif isinstance(node, ast.Assign | ast.AnnAssign | ast.AugAssign):
                self.values += _assigned(node, prefix) if local is None else []
            elif isinstance(node, ast.Import | ast.ImportFrom):
                self.values += _imported(node, prefix) if local is None else []
            elif not isinstance(node, ast.expr):
                self._add(node, prefix, local)


def digest(words: Sequence[str]) -> str:
    return hashlib.sha256(ascii(words).encode()).hexdigest()[:16]


def _function(
    node: ast.FunctionDef | ast.AsyncFunctionDef,
    prefix: str,
    local: frozenset[str],
    *,
    is_nested: bool,
) -> Definition:
    body, arguments = _body(node), node.args
    first = min(each.lineno for each in (node, *node.decorator_list))
    found = _define(
        prefix + node.name, first, node.end_lineno, [*node.decorator_list, arguments, *body]
    )
    defaults = [*arguments.defaults, *filter(None, arguments.kw_defaults)]
    uses = set(_looked_up([*node.decorator_list, *defaults]))
    is_static = any(_dotted(each) == "staticmethod" for each in node.decorator_list)
    positional = [each.arg for each in (*arguments.posonlyargs, *arguments.args)]
    receiver = positional[:1] if prefix and not (is_nested or is_static) else []
    for name in _looked_up(body):
        root, _, rest = name.partition(".")
        if root not in local:
            uses.add(name)
        elif root in receiver and rest:
            uses.add(prefix + rest)
    decorators = _define("", first, first, node.decorator_list).digest
    return replace(found, uses=frozenset(uses), decorators=decorators)


def _assigned(node: ast.Assign | ast.AnnAssign | ast.AugAssign, prefix: str) -> list[Definition]:
    if node.value is None:
        return []
    targets = node.targets if isinstance(node, ast.Assign) else [node.target]
    names = {at.id for each in targets for at in ast.walk(each) if isinstance(at, ast.Name)}
    found = _define("", node.lineno, node.end_lineno, [node.value])
    uses = {scope + name for name in _looked_up([node.value]) for scope in ("", prefix)}
    return [replace(found, name=prefix + name, uses=frozenset(uses)) for name in sorted(names)]


def _imported(node: ast.Import | ast.ImportFrom, prefix: str) -> Iterator[Definition]:
    for each in node.names:
        if isinstance(node, ast.ImportFrom):
            name = each.asname or each.name
            target = "." * node.level + ".".join(filter(None, [node.module, each.name]))
        else:
            name = each.asname or each.name.partition(".")[0]
            target = each.name if each.asname else name
        last = node.end_lineno or node.lineno
        yield Definition(prefix + name, node.lineno, last, digest([target]), imported=target)


def _variables(function: ast.FunctionDef | ast.AsyncFunctionDef) -> frozenset[str]:
    """The names that are bound anywhere in a function, and so hide the module's."""
    bound, declared = set(), set()
    for node in ast.walk(function):
        if isinstance(node, ast.Global):
            declared.update(node.names)
        elif isinstance(node, ast.arg):
            bound.add(node.arg)
        elif isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            bound.add(node.id)
        elif isinstance(node, ast.alias):
            bound.add(node.asname or node.name.partition(".")[0])
        elif node is not function and isinstance(name := getattr(node, "name", None), str):
            bound.add(name)  # An inner function or class, an exception, or a captured pattern.
    return frozenset(bound - declared)


def _looked_up(nodes: Sequence[ast.AST]) -> Iterator[str]:
    for node in nodes:
        if name := _dotted(node):
            yield name
        elif not isinstance(node, _FUNCTIONS):
            annotation = getattr(node, "annotation", None)
            yield from _looked_up([at for at in ast.iter_child_nodes(node) if at is not annotation])


def _dotted(node: ast.AST) -> str | None:
    if isinstance(node, ast.Attribute) and (owner := _dotted(node.value)):
        return f"{owner}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else None


def _body(
    node: ast.Module | ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef,
) -> list[ast.stmt]:
    return node.body[ast.get_docstring(node, clean=False) is not None :]


def _define(name: str, first: int, last: int | None, parts: Sequence[ast.AST]) -> Definition:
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
            yield type(value).__name__
            for key, each in ast.iter_fields(value):
                if key == "body" and isinstance(value, ast.ClassDef):
                    each = _body(value)
                yield from words(None if key == "annotation" else each)
        else:
            if isinstance(value, str) and value.isidentifier():
                mentions.add(value)
            yield hex(value) if isinstance(value, int) else repr(value)

    found = digest([*words([*parts])])
    return Definition(name, first, last or first, found, frozenset(mentions))
