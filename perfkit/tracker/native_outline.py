"""Outlines of C, C++, Cython and Rust, and the names that profilers give to their functions."""

import re
from collections.abc import Iterator

from perfkit.tracker.outline import Definition, Outline, digest

_CYTHON = (".pyx", ".pxd", ".pxi")
NATIVE_SOURCES = (*_CYTHON, ".c", ".h", ".cc", ".cpp", ".cxx", ".hh", ".hpp", ".inl", ".rs")
_STRING = r""""(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])'"""
_C_WORDS = re.compile(rf"//[^\n]*|/\*.*?\*/|({_STRING}|\w+|\S)", re.DOTALL)
_CYTHON_WORDS = re.compile(rf'#[^\n]*|""".*?"""|({_STRING}|\w+|\S)', re.DOTALL)
_CYTHON_BLOCK = re.compile(
    r"(\s*)(?:(?:cdef\s+(?:\w+\s+)*)?class\s+(?P<class>\w+)"
    r"|(?:async\s+def|def|cp?def)\s+(?:\([^()]*\)\s*)?[^=(#]*?\b(?P<function>\w+)\s*\()"
)
_CONSTANT = re.compile(
    r"\s*#\s*define\s+(\w+)|DEF\s+(\w+)|(?:pub\s+)?(?:const|static)\s+(\w+)\s*:"
    r"|(?:static\s+|inline\s+)*(?:const|constexpr|cdef)\s[\w\s:<>*]*?(\w+)(?:\[\w*\])?\s*="
)
_BRACKETED = re.compile(r"(?<=\w)<[^<>]*>|(?<=\w)\([^()]*\)(?: const)?|\[[^][]*\]")
# A compiler's clone, a symbol's version, Rust's hash, and a namespace that holds a version.
_DECORATION = re.compile(r"\.(?:isra|constprop|part|cold|lto_priv|llvm)\b.*|@.*|::h[0-9a-f]{16}$")
_CYTHON_SYMBOL = re.compile(r"__pyx_(?:fuse_\w+?__pyx_)?(?:f|pf|pw|gb)_")
_INLINE_NAMESPACE = re.compile(r"::(?:v\d+|__1|__cxx11)(?=::)")


def outline_of(file: str, source: bytes) -> Outline:
    """Outline a file in the language that its name gives; by default, that is Python."""
    if not file.endswith(NATIVE_SOURCES):
        return Outline.of(source)
    lines = [line.decode(errors="replace") for line in source.splitlines()]
    is_cython = file.endswith(_CYTHON)

    def define(name: str, first: int, last: int) -> Definition:
        text = "\n".join(lines[first - 1 : last])
        words = [*filter(None, (_CYTHON_WORDS if is_cython else _C_WORDS).findall(text))]
        names = frozenset(filter(str.isidentifier, words))
        return Definition(name, first, last, digest(words), names, names)

    spans = _cython_functions(lines) if is_cython else _braced_functions(file, lines)
    functions = [define(*each) for each in sorted(spans, key=lambda span: span[1])]
    return Outline(lines, functions, [define(*each) for each in _constants(lines)])


def plain_symbol(symbol: str) -> str:
    """Give one name to all that a compiler made of one function, on either side."""
    name, count = _DECORATION.sub("", symbol).replace("(anonymous namespace)::", ""), 1
    if prefix := _CYTHON_SYMBOL.match(name):
        return _cython_name(name[prefix.end() :])
    while count:
        name, count = _BRACKETED.subn("", name)
    # A template's name starts with the type that it returns.
    name = name if "operator" in name or name.startswith("<") else name.rpartition(" ")[2]
    return _INLINE_NAMESPACE.sub("", name) or symbol


def names_match(symbol: str, defined: str) -> bool:
    """Either name may lack its outer scopes."""
    first, second = (re.split(r"::|\.", each)[::-1] for each in (symbol, defined))
    return all(one == other for one, other in zip(first, second, strict=False))


def _cython_name(mangled: str) -> str:
    """Each scope is led by its length, and the function by a serial number, if by anything."""
    while found := re.match(r"\d+", mangled):
        end = found.end() + int(found[0])
        if mangled[end : end + 1] != "_" or not mangled[end + 1 :].strip("_"):
            return mangled[found.end() :]
        mangled = mangled[end + 1 :]
    return mangled


def _braced_functions(file: str, lines: list[str]) -> Iterator[tuple[str, int, int]]:
    import lizard

    language = "source.rs" if file.endswith(".rs") else "source.cpp"
    for each in lizard.analyze_file.analyze_source_code(language, "\n".join(lines)).function_list:
        yield plain_symbol(each.name), each.start_line, each.end_line


def _cython_functions(lines: list[str]) -> Iterator[tuple[str, int, int]]:
    """A block lasts until a line that is indented no further than its first."""
    blocks: list[tuple[int, str, int, bool]] = []
    last = 0
    for number, line in enumerate([*lines, "end"], 1):
        if (text := line.lstrip())[:1] in ("", "#", ")"):
            continue
        while blocks and blocks[-1][0] >= len(line) - len(text):
            _, name, first, is_function = blocks.pop()
            yield from [(name, first, last)] * is_function
        if found := _CYTHON_BLOCK.match(line):
            name = ".".join([*(at[1] for at in blocks[-1:]), found["class"] or found["function"]])
            blocks.append((len(found[1]), name, number, not found["class"]))
        last = number


def _constants(lines: list[str]) -> Iterator[tuple[str, int, int]]:
    for first, line in enumerate(lines, 1):
        if found := _CONSTANT.match(line):
            last = first
            while lines[last - 1].endswith("\\") and last < len(lines):
                last += 1
            yield next(filter(None, found.groups())), first, last
