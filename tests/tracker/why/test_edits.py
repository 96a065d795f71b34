"""Which edit bears on a function: by real name resolution, in Python and in native sources."""

import pytest

from perfkit.tracker.git import Repository
from perfkit.tracker.native_outline import outline_of, plain_symbol
from perfkit.tracker.storage.records import Frame
from perfkit.tracker.why.edits import Edits
from tests.support.projects import Project

LIMITS = """
RAW = 2
LIMIT = RAW * 10
tokens = [1]
class Base:
    DEPTH = 3
    tokens = [1]
"""
USERS = """
import shop.limits as settings
from . import limits
from .limits import LIMIT as MOST, Base
from .everything import *

def by_module(): return limits.RAW
def by_alias(): return settings.RAW
def by_derived_value(): return MOST
def by_star(): return RAW
def by_default(size=MOST): return size
def by_class(): return Base.DEPTH
class Child(Base):
    def by_self(this): return this.DEPTH
    def by_attribute_of_another(self, other): return other.DEPTH
def by_parameter(tokens, MOST): return tokens, MOST, limits
def by_local():
    MOST = 1
    def inner(): return MOST
    return inner
def by_keyword(): return dict(RAW=1)
"""


def between(path, before, after, others=None):
    project = Project(path)
    return Edits(Repository(path), project.commit(before), project.commit(after), others)


@pytest.fixture(scope="module")
def edited_limits(tmp_path_factory):
    files = {
        "src/shop/__init__.py": "",
        "src/shop/limits.py": LIMITS,
        "src/shop/everything.py": "from shop.limits import *",
        "src/shop/users.py": USERS,
    }
    edited = LIMITS.replace("= 2", "= 5").replace("= 3", "= 9").replace("[1]", "[2]")
    return between(tmp_path_factory.mktemp("names"), files, {"src/shop/limits.py": edited})


@pytest.mark.parametrize(
    ("function", "value"),
    [
        *((f"by_{way}", "RAW") for way in ("module", "alias", "derived_value", "star", "default")),
        ("by_class", "Base.DEPTH"),
        ("Child.by_self", "Base.DEPTH"),
        ("Child.by_attribute_of_another", None),
        *((name, None) for name in ("by_parameter", "by_local", "by_local.inner", "by_keyword")),
    ],
)
def test_a_value_is_tied_only_to_the_functions_that_look_it_up(edited_limits, function, value):
    found = edited_limits.edited_value(Frame(function, "src/shop/users.py", 1, "project"))
    assert found == (value and ("src/shop/limits.py", value))


@pytest.mark.parametrize(("source", "is_edit"), [("moved", False), ("slow", True), ("re", True)])
def test_an_import_is_an_edit_only_if_it_brings_something_else(tmp_path, source, is_edit):
    user = "from {} import split\ndef work(): return split('a')"
    fast = "def split(text): return [text]"
    files = {"fast.py": fast, "moved.py": fast, "slow.py": "def split(text): return [*text]"}
    edits = between(tmp_path, files | {"a.py": user.format("fast")}, {"a.py": user.format(source)})
    assert bool(edits.edited_value(Frame("work", "a.py", 2, "project"))) == is_edit


def test_imports_in_a_circle_end(tmp_path):
    files = {"a.py": "from b import *\nfrom b import X\ndef f(): return X, Y"}
    edits = between(tmp_path, files | {"b.py": "from a import *"}, {"b.py": "from a import X"})
    assert edits.edited_value(Frame("f", "a.py", 3, "project")) is None


def test_the_code_of_an_import_is_edited_apart_from_its_functions(tmp_path):
    source = "TABLE = range({})\ndef f(): return {}"
    files = {"a.py": source.format(1, 1), "b.py": source.format(1, 1)}
    edits = between(tmp_path, files, {"a.py": source.format(9, 1), "b.py": source.format(1, 9)})
    assert [edits.is_edited(Frame("<module>", at, 1, "project")) for at in files] == [True, False]


def test_two_releases_are_compared_by_their_installed_sources(tmp_path):
    old = "def same(): return 1\ndef work(): return 1"
    edits = between(tmp_path, {"a": ""}, {}, {"dep/core.py": (old, old[:-1] + "2")})
    same, work = (Frame(at, "dep/core.py", 1, "library", "dep") for at in ("same", "work"))
    assert (edits.is_edited(same), edits.is_edited(work)) == (False, True)
    assert edits.hunk(work)[-1] == "+def work(): return 2"


NATIVE = {
    "a.c": ("static int f(int x) {\n  return x; /* ? */\n}\nint g(void) { return 1; }", "f"),
    "a.hpp": (
        "namespace n {\nstruct S {\n  auto f(int x) -> int { return x; /* ? */ }\n};\n"
        "int g() { return 1; }\n}",
        "n::S::f",
    ),
    "a.rs": ("impl S {\n    fn f(x: u8) -> u8 { return x; /* ? */ }\n}\nfn g() -> u8 { 1 }", "f"),
    "a.pyx": (
        "cdef class S:\n    cdef inline int f(\n        self, int x\n    ) except -1:\n"
        "        return x  # ?\n\ndef g():\n    return 1",
        "S.f",
    ),
}


@pytest.mark.parametrize("file", NATIVE)
def test_native_functions_are_outlined_without_their_comments(file):
    source, name = NATIVE[file]

    def digests(text):
        return [each.digest for each in outline_of(file, text.encode()).functions]

    line = 1 + source[: source.index("return x")].count("\n")
    assert outline_of(file, source.encode()).function_at(line).name == name
    assert digests(source.replace("?", "why")) == digests(source)
    edited = digests(source.replace("return x", "return 2 * x"))
    assert [old == new for old, new in zip(digests(source), edited, strict=True)] == [False, True]


def test_a_symbol_leads_to_its_source_and_to_the_macro_that_it_uses(tmp_path):
    source = "#define ROUNDS {}\nint hash(int x) {{ return x * ROUNDS; }}\nint other() {{}}"
    edits = between(tmp_path, {"h.c": source.format(1)}, {"h.c": source.format(50)})
    hash, other = (
        edits.placed(Frame(name, "prog", 0, "project", "", "prog"), 1) for name in ("hash", "other")
    )
    assert (hash.file, hash.line) == ("h.c", 2)
    assert (edits.edited_value(hash), edits.edited_value(other)) == (("h.c", "ROUNDS"), None)


@pytest.mark.parametrize(
    ("symbol", "plain"),
    [
        ("work.isra.0.cold", "work"),
        ("void lib::v9::Box<char, std::pair<int, int> >::grow<int>(long) const", "lib::Box::grow"),
        ("app::parse::h0123456789abcdef", "app::parse"),
        ("(anonymous namespace)::Less::operator()", "Less::operator"),
        ("__pyx_f_4shop_10_quoting_c__write_char.constprop.0", "_write_char"),
        ("__pyx_pf_4shop_4fast_6Quoter_2__call__", "__call__"),
        ("memcpy@@GLIBC_2.14", "memcpy"),
    ],
)
def test_a_function_has_one_name_whatever_the_compiler_made_of_it(symbol, plain):
    assert plain_symbol(symbol) == plain
