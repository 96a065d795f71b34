"""`--statement` and `--setup`: no suite, no configuration and no edit."""

import runpy

import pytest

import perfkit
from perfkit.errors import PerfkitError
from perfkit.tracker.suite_options import open_project
from tests.support import commands
from tests.support.c_project import PlainProject

SOURCE = "def work(size):\n    return sum(range(size * {}))\n"


def written(**options):
    """Import the suite that the options make, and give its benchmark."""
    suite = open_project(None, options).benchmark_dir / "__init__.py"
    return runpy.run_path(str(suite))


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return PlainProject(tmp_path)


def test_one_command_gives_the_verdict_and_the_why_in_a_src_layout(checkout):
    ends = [checkout.commit({"src/shop/__init__.py": SOURCE.format(at)}) for at in (1, 6)]
    before = checkout.git("status", "--porcelain")
    code = "--setup", "import shop", "--setup", "size = 2000", "--statement", "shop.work(size)"
    done = commands.perfkit("bisect", *ends, *code, cwd=checkout.path)
    assert done.returncode == 1, done.stderr
    assert done.stdout.startswith(f"found {ends[1][:8]}")
    assert "work, which was edited, takes more time, mostly in sum" in done.stdout
    assert checkout.git("status", "--porcelain") == before


def test_the_statement_shares_the_names_of_its_setup_and_none_with_asv(checkout):
    setup = "\r\n    from itertools import repeat\r\n    calls = 0\r\n    def time_other(): ...\r\n"
    module = written(setup=setup, statement=["calls += 1", 'text = """a\n  b"""; seen = text'])
    module["time_statement"]()
    module["time_statement"]()
    assert module["names"]["calls"] == 2
    assert {"repeat", "time_other", "setup"}.isdisjoint(module)
    assert "a\n  b" in module["time_statement"].__code__.co_consts


def test_a_relative_path_starts_where_the_command_was_given(checkout, monkeypatch):
    checkout.write({"data/rows.txt": "7"})
    monkeypatch.chdir(checkout.path / "data")
    suite = open_project(None, {"setup": "rows = open('rows.txt').read()", "statement": "rows"})
    monkeypatch.chdir(checkout.path.parent)
    assert runpy.run_path(str(suite.benchmark_dir / "__init__.py"))["names"]["rows"] == "7"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"statement": "f("}, "--statement: it is not Python: '(' was never closed, in line 1"),
        ({"statement": "return 1"}, "'return' outside function"),
        ({"statement": " # Nothing."}, "--statement: it is empty"),
        ({"statement": "from os import *"}, "belongs in the setup"),
        ({"statement": "1", "setup": "import"}, "--setup: it is not Python"),
        ({"statement": "1", "command": "true"}, "only one may stay"),
        ({"setup": "import os", "command": "true"}, "`setup` goes only with `statement`"),
        ({"setup": "import os"}, "`setup` goes only with `statement`"),
    ],
)
def test_bad_code_gets_one_line(checkout, options, message):
    with pytest.raises(PerfkitError) as refusal:
        open_project(None, options)
    assert message in str(refusal.value)


def test_without_a_repository_only_a_package_can_be_measured(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(PerfkitError, match="give --statement a --package"):
        open_project(None, {"statement": "1"})
    assert open_project(None, {"statement": "1"}, "numpy").repository_at_hand().find("HEAD")
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_a_setup_that_fails_is_named(checkout):
    ends = [checkout.commit({"shop.py": SOURCE.format(at)}) for at in (1, 6)]
    code = "--setup", "from shop import gone", "--statement", "gone()"
    assert "the setup fails: ImportError" in commands.refusal(
        "compare", *ends, *code, cwd=checkout.path
    )


@pytest.mark.slow
def test_releases_are_bisected_and_explained_by_their_sources(tmp_path, monkeypatch, index):
    for version, factor in [("1.0", 1), ("1.1", 1), ("1.2", 6), ("1.3", 6)]:
        index.release("shop", version, source=SOURCE.format(factor))
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    (tmp_path / "empty").mkdir()
    monkeypatch.chdir(tmp_path / "empty")
    code = {"setup": "import shop", "statement": "shop.work(2000)"}
    found = perfkit.bisect("1.0", "1.3", package="shop", **code)
    assert found.culprit == "1.2"
    assert found.why.profile.summary.startswith("work of shop, which was edited, takes more")
    assert "+    return sum(range(size * 6))" in found.why.profile.hunk
