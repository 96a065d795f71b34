"""Compares two versions of a Python module by their syntax, and says where an edit can show.

The answer is a set of probes, which the watched worker compiles into the module. A benchmark that
sets none of them off cannot tell the two versions apart.
"""

import ast
import copy
import inspect
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from typing import NamedTuple

Place = tuple[int, int]
Function = ast.FunctionDef | ast.AsyncFunctionDef

# These wrap or mark what they are given, and tell no one else of it.
_PLAIN_DECORATORS = {
    *("staticmethod", "classmethod", "property", "setter", "getter", "deleter", "abstractmethod"),
    *("overload", "final", "override", "cache", "lru_cache", "cached_property", "wraps"),
    *("contextmanager", "asynccontextmanager", "dataclass", "runtime_checkable"),
}
_PLAIN_BASES = {
    *("object", "Exception", "ValueError", "TypeError", "RuntimeError", "Warning", "UserWarning"),
    *("Protocol", "Generic", "TypedDict", "NamedTuple", "Enum", "ABC"),
}
_PLAIN_CALLS = {
    *(
        "TypeVar",
        "ParamSpec",
        "NewType",
        "typing.TypeVar",
        "logging.getLogger",
        "re.compile",
        "object",
    ),
    *("frozenset", "set", "tuple", "list", "dict", "int", "float", "str"),
}
_FINDS_NAMES = {"globals", "vars", "locals", "eval", "exec"}


@dataclass
class Probes:
    """What to watch in one side's version of a module."""

    functions: set[Place] = field(default_factory=set)
    """Those that were edited, added or removed, or that use a name which was."""
    statements: set[Place] = field(default_factory=set)
    """Changed statements outside functions, whose effects could reach anything."""
    names: set[str] = field(default_factory=set)
    """The module's changed names, which another module must not ask for."""
    has_changed_values: bool = False
    """Whether a look at the whole namespace would show a change."""
    import_lines: set[int] = field(default_factory=set)
    """A changed import may ask for a changed name, since its own name is watched."""
    imported: set[str] = field(default_factory=set)
    """The words in the changed imports."""
    methods: set[str] = field(default_factory=set)
    """The methods that only this side has, which `hasattr` could notice."""
    docstrings: set[str] = field(default_factory=set)
    has_changed_statements: bool = False
    """Whether running the module's own body may cost something else."""
    has_extras: bool = False
    """Whether this side has anything that the other lacks, beyond its functions' bodies."""


class _Unit(NamedTuple):
    """A statement that runs as the module is imported. A compound one counts as its header."""

    key: str
    node: ast.stmt
    scope: str
    """The classes round it."""
    binds: frozenset[str]
    evaluates: tuple[ast.AST, ...]


def probes(sources: Sequence[bytes]) -> tuple[Probes, Probes] | None:
    """Give each side's probes, or None if a version cannot be parsed."""
    try:
        first, second = map(_Version, sources)
    except (SyntaxError, ValueError, RecursionError):
        return None
    keys = [[unit.key for unit in side.units] for side in (first, second)]
    blocks = SequenceMatcher(None, keys[0], keys[1], autojunk=False).get_matching_blocks()
    for start, other, size in blocks:
        for offset in range(size):
            first.twins[start + offset] = second.units[other + offset]
            second.twins[other + offset] = first.units[start + offset]
    first.compare(second)
    second.compare(first)
    while True:
        changed = first.probes.names | second.probes.names
        values = first.values | second.values | (changed & first.names & second.names)
        for side in (first, second):
            side.follow(changed, has_values=bool(values))
        if first.probes.names == second.probes.names == changed:
            return first.probes, second.probes


class _Version:
    def __init__(self, source: bytes) -> None:
        tree = ast.parse(source)
        self.docstrings = set(_take_docstrings(tree, ""))
        imports = (each for each in tree.body if isinstance(each, ast.ImportFrom))
        self._has_lazy_annotations = any(
            each.module == "__future__" and "annotations" in (at.name for at in each.names)
            for each in imports
        )
        self.units = list(self._flatten(tree.body, "", ""))
        self.bindings = Counter((at.scope, name) for at in self.units for name in at.binds)
        self.names = {name for scope, name in self.bindings if not scope}
        self.twins: dict[int, _Unit] = {}
        self.values: set[str] = set()
        """The names that a changed assignment binds."""
        self.probes = Probes()

    def compare(self, other: "_Version") -> None:
        by_key, probes = {each.key: each for each in other.units}, self.probes
        for index, unit in enumerate(self.units):
            twin = self.twins.get(index)
            if (
                twin is None
                and unit.key in by_key
                and self._may_move(unit)
                and other._may_move(unit)
            ):
                twin = by_key[unit.key]
            if twin is None:
                probes.has_extras = probes.has_changed_statements = True
                self._note_change(unit, other)
            elif isinstance(unit.node, Function) and _body(unit.node) != _body(twin.node):
                probes.functions.add(_place(unit.node))
        edited = self.docstrings - other.docstrings
        probes.docstrings = {text for _, text in edited}
        probes.has_extras |= bool({at for at, _ in edited} - {at for at, _ in other.docstrings})

    def follow(self, changed: set[str], *, has_values: bool) -> None:
        """Whatever uses a changed name has changed too."""
        self.probes.names |= changed
        self.probes.has_changed_values = has_values
        telling = changed | (_FINDS_NAMES if has_values else set())
        for index, unit in enumerate(self.units if changed else ()):
            node, uses = unit.node, _mentions(unit.evaluates) & telling
            if isinstance(node, Function) and (uses or _mentions(node.body) & telling):
                self.probes.functions.add(_place(node))
            if not uses or (index not in self.twins and _place(node) in self.probes.statements):
                continue
            is_new = index not in self.twins and self._is_plain(unit)
            if isinstance(node, Function) and (is_new or self._is_plain(unit)):
                continue
            if (
                isinstance(node, ast.Assign | ast.AnnAssign)
                and self._is_plain(unit)
                and not unit.scope
            ):
                self.probes.names |= unit.binds
            elif not is_new:
                self.probes.statements.add(_place(node))

    def _note_change(self, unit: _Unit, other: "_Version") -> None:
        node, probes = unit.node, self.probes
        is_lone = not any((unit.scope, name) in other.bindings for name in unit.binds)
        is_in_lone_class = bool(unit.scope) and all(at.scope != unit.scope for at in other.units)
        is_plain = self._is_plain(unit)
        if isinstance(node, Function):
            probes.functions.add(_place(node))
            decorators = {_decorators(at) for at in other.units if at.binds == unit.binds}
            is_plain |= _decorators(unit) in decorators and all(map(_is_inert, _defaults(node)))
            if is_lone and unit.scope:
                probes.methods.add(node.name)
            # Python itself asks whether such a method is there.
            is_plain &= is_in_lone_class or not (is_lone and node.name.startswith("__"))
        elif isinstance(node, ast.Import | ast.ImportFrom):
            probes.import_lines |= set(range(node.lineno, (node.end_lineno or 0) + 1))
            words = [getattr(node, "module", None) or "", *(each.name for each in node.names)]
            probes.imported |= set(".".join(words).split("."))
        elif isinstance(node, ast.ClassDef):
            is_plain &= is_lone
        elif not unit.scope:
            self.values |= unit.binds
        # A class may make fields or members of whatever is assigned in it.
        is_field = unit.scope and not (isinstance(node, Function) or is_in_lone_class)
        if not is_plain or (is_field and not isinstance(node, ast.If)):
            probes.statements.add(_place(node))
        if not unit.scope and (is_lone or not isinstance(node, Function)):
            probes.names |= unit.binds

    def _may_move(self, unit: _Unit) -> bool:
        """A definition means the same anywhere, if no name in it is ever bound again."""
        is_definition = isinstance(unit.node, Function | ast.ClassDef | ast.Import | ast.ImportFrom)
        names = [
            *((unit.scope, at) for at in unit.binds),
            *(("", at) for at in _mentions(unit.evaluates)),
        ]
        return (
            is_definition and self._is_plain(unit) and all(self.bindings[at] <= 1 for at in names)
        )

    def _is_plain(self, unit: _Unit) -> bool:
        """Whether the statement binds its names and does nothing else."""
        match node := unit.node:
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                is_plain = all(_last_name(at) in _PLAIN_DECORATORS for at in node.decorator_list)
                return is_plain and all(map(_is_inert, _defaults(node)))
            case ast.ClassDef():
                is_plain = all(_last_name(at) in _PLAIN_DECORATORS for at in node.decorator_list)
                bases = {_last_name(each) for each in node.bases}
                return is_plain and bases <= _PLAIN_BASES and not node.keywords
            case ast.Import() | ast.ImportFrom():
                return "*" not in unit.binds and getattr(node, "module", "") != "__future__"
            case ast.Assign() | ast.AnnAssign() | ast.If():
                targets = getattr(node, "targets", None) or [getattr(node, "target", ast.Name(""))]
                is_to_names = all(isinstance(each, ast.Name) for each in targets)
                return is_to_names and all(map(_is_inert, unit.evaluates))
        return False

    def _flatten(self, body: Iterable[ast.stmt], scope: str, context: str) -> Iterator[_Unit]:
        def unit(node: ast.stmt, says: object, binds: Iterable[str], *evaluates: ast.AST) -> _Unit:
            return _Unit(f"{scope} {context} {says}", node, scope, frozenset(binds), evaluates)

        for node in body:
            match node:
                case ast.Pass() | ast.Expr(value=ast.Constant()):
                    pass
                case ast.Import() | ast.ImportFrom():
                    origin = getattr(node, "module", ""), getattr(node, "level", None)
                    for alias in node.names:
                        name = alias.asname or alias.name.partition(".")[0]
                        yield unit(node, (origin, ast.dump(alias)), [name])
                case ast.FunctionDef() | ast.AsyncFunctionDef():
                    signature = _defaults(node) if self._has_lazy_annotations else [node.args]
                    yield unit(node, _header(node), [node.name], *node.decorator_list, *signature)
                case ast.ClassDef():
                    header = [*node.decorator_list, *node.bases, *node.keywords]
                    yield unit(node, _header(node), [node.name], *header)
                    yield from self._flatten(node.body, f"{scope}{node.name}.", context)
                case ast.If():
                    test = ast.dump(node.test)
                    yield unit(node, test, [], node.test)
                    yield from self._flatten(node.body, scope, f"{context} if {test}")
                    yield from self._flatten(node.orelse, scope, f"{context} unless {test}")
                case ast.Try():
                    caught = [each.type and ast.dump(each.type) for each in node.handlers]
                    parts = [
                        node.body,
                        node.orelse,
                        node.finalbody,
                        *(at.body for at in node.handlers),
                    ]
                    for index, part in enumerate(parts):
                        yield from self._flatten(part, scope, f"{context} try {caught} {index}")
                case ast.AnnAssign() if self._has_lazy_annotations:
                    yield unit(node, ast.dump(node), _stored(node), *filter(None, [node.value]))
                case _:
                    yield unit(node, ast.dump(node), _stored(node), node)


def _take_docstrings(node: ast.AST, owner: str) -> Iterator[tuple[str, str]]:
    """Remove the docstrings, and yield each with what it describes."""
    if isinstance(node, ast.Module | ast.ClassDef | Function):
        owner += f".{getattr(node, 'name', '')}"
        if (text := ast.get_docstring(node, clean=False)) is not None:
            del node.body[0]
            yield owner, inspect.cleandoc(text)
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.expr):
            yield from _take_docstrings(child, owner)


def _place(node: ast.stmt) -> Place:
    return node.lineno, node.col_offset


def _header(node: Function | ast.ClassDef) -> str:
    (bare := copy.copy(node)).body = []
    return ast.dump(bare)


def _body(node: ast.stmt) -> list[str]:
    assert isinstance(node, Function)
    return [ast.dump(each) for each in node.body if not isinstance(each, ast.Pass)]


def _decorators(unit: _Unit) -> tuple[str, ...]:
    return unit.scope, *map(ast.dump, getattr(unit.node, "decorator_list", ()))


def _defaults(node: Function) -> list[ast.expr]:
    return [*node.args.defaults, *filter(None, node.args.kw_defaults)]


def _names(nodes: Iterable[ast.AST]) -> Iterator[ast.Name]:
    return (each for node in nodes for each in ast.walk(node) if isinstance(each, ast.Name))


def _mentions(nodes: Iterable[ast.AST]) -> set[str]:
    return {each.id for each in _names(nodes)}


def _stored(node: ast.stmt) -> set[str]:
    return {each.id for each in _names([node]) if not isinstance(each.ctx, ast.Load)}


def _last_name(node: ast.expr) -> str:
    while isinstance(node, ast.Call | ast.Subscript):
        node = node.func if isinstance(node, ast.Call) else node.value
    return str(getattr(node, "attr", None) or getattr(node, "id", ""))


def _is_inert(node: ast.AST) -> bool:
    """Whether evaluating it makes a value and nothing else."""
    if isinstance(node, ast.Lambda):
        return True
    if isinstance(node, ast.Call) and ast.unparse(node.func) not in _PLAIN_CALLS:
        return False
    is_loop = isinstance(node, ast.comprehension | ast.NamedExpr)
    return not is_loop and all(map(_is_inert, ast.iter_child_nodes(node)))
