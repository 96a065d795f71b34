"""Which benchmarks an edit to a Python module can reach, through real traces."""

import random
import subprocess
import sys
import textwrap
from contextlib import contextmanager
from itertools import pairwise

import pytest

from perfkit.tracker.builds.builder import BuildOptions
from perfkit.tracker.builds.revision import Revision
from perfkit.tracker.builds.staging import open_staging
from perfkit.tracker.measuring.local import open_local_executor
from perfkit.tracker.measuring.tasks import ListEnvironments, TraceBenchmark
from perfkit.tracker.project import load_project
from tests.support.projects import Project


@contextmanager
def tracing(project):
    loaded = load_project(project.config)
    with open_local_executor(loaded, open_staging(loaded), BuildOptions(no_build=True)) as executor:
        name = executor.execute(ListEnvironments()).find().name

        def exposures(before, after, benchmarks):
            ends = {"before": Revision(before, name), "after": Revision(after, name)}
            tasks = (
                TraceBenchmark(**ends, benchmark=f"suite.{at}", seconds=0.05) for at in benchmarks
            )
            futures = list(map(executor.submit, tasks))
            return {name: each.result() for name, each in zip(benchmarks, futures, strict=True)}

        yield exposures


MODULE = '''
    """A module."""
    import functools
    LIMIT = 1
    DOUBLE = LIMIT * 2
    OTHER = 1

    def edited(): return 1
    def commented(): return 1
    def documented():
        """Words."""
    def moved(): return 1
    def limited(): return DOUBLE
    def defaulted(n=1): return n
    @functools.cache
    def cached(): return 1
    def seldom(calls=[]):
        calls.append(1)
        if len(calls) % 400 == 0: edited()

    class Base:
        def kept(self): return 1
        def overridden(self): return 1
        def restored(self): return 1
    class Child(Base):
        def restored(self): return 2
'''
EDITS = {
    "LIMIT = 1": "import json\n    LIMIT = 2",
    "OTHER = 1": "OTHER = 2\n    def moved(): return 1",
    "\n    def moved(): return 1\n    def limited": "\n    def limited",
    "edited(): return 1": "edited(): return 2",
    "commented(): return 1": "commented():  # Why.\n        return (1)",
    "Words.": "Other words.",
    "n=1": "n=2",
    "cached(): return 1": "cached(): return 2",
    "def restored(self): return 2": "def overridden(self): return 2\n        def fast(self): pass",
}
CALLS = {
    "commented": ("m.commented()", "none"),
    "documented": ("m.documented()", "none"),
    "moved": ("m.moved()", "none"),
    "kept": ("m.Child().kept()", "none"),
    "edited": ("m.edited()", "runs"),
    "in_a_thread": ("(t := threading.Thread(target=m.edited)).start(); t.join()", "runs"),
    "seldom": ("m.seldom()", "runs"),
    "cached": ("m.cached()", "runs"),
    "limited": ("m.limited()", "runs"),
    "defaulted": ("m.defaulted()", "runs"),
    "overridden": ("m.Child().overridden()", "runs"),
    "restored": ("m.Child().restored()", "runs"),
    "constant": ("getattr(m, 'other'.upper())", "loads"),
    "asks_for_a_method": ("hasattr(m.Child, 'fast')", "loads"),
    "reads_a_docstring": ("m.documented.__doc__", "loads"),
    "reads_another_docstring": ("m.__doc__", "none"),
    "reads_the_source": ("inspect.getsource(m.commented)", "loads"),
    "reloads": ("importlib.reload(m)", "loads"),
}


def test_only_what_an_edit_can_reach_is_exposed(tmp_path):
    suite = "import importlib, inspect, threading, subject as m\ndef peakmem_import(): pass\n"
    suite += "".join(f"def time_{name}(): {call}\n" for name, (call, _) in CALLS.items())
    project, edited = Project(tmp_path, suite), MODULE
    for old, new in EDITS.items():
        assert old in edited
        edited = edited.replace(old, new)
    commits = [project.commit({"subject/__init__.py": each}) for each in (MODULE, edited)]
    expected = {f"time_{name}": exposure for name, (_, exposure) in CALLS.items()}
    expected["peakmem_import"] = "loads"
    with tracing(project) as exposures:
        assert exposures(*commits, list(expected)) == expected


# Each slot is a part of a package, with what it may be. `work(n)` is what costs.
SLOTS = {
    "limit": ["1", "2", "1  # As before."],
    "scale": ["SCALE = 1", "SCALE = LIMIT", "SCALE = 1\nif LIMIT > 1: SCALE = 3"],
    "import": [
        "from .fast import step",
        "from .slow import step",
        "import json\nfrom .fast import step",
    ],
    "plugin": ["", "from . import plugin"],
    "body": ["work(1)", "work(2)", "'Words.'; work(1)"],
    "default": ["1", "2", "LIMIT"],
    "decorator": ["", "@twice", "@functools.cache", "@register"],
    "table": ["{'a': 1}", "{'a': 2}", "{'a': 1}\nTABLE['a'] += 1"],
    "override": [
        "pass",
        "def run(self): work(5)",
        "def other(self): pass",
        "def quick(self): pass",
    ],
    "dunder": ["pass", "def __iter__(self): yield"],
    "field": ["1", "2"],
    "base": ["Base", "Heavy"],
    "helper": ["1", "2"],
    "shadow": ["", "def len(_): return 3"],
}
PACKAGE = {
    "subject/__init__.py": "",
    "subject/meter.py": "count, HOOKS = [0], []\ndef work(n): count[0] += n",
    "subject/settings.py": "LIMIT = {limit}\n{scale}\nTABLE = {table}",
    "subject/fast.py": "from .meter import work\ndef step(): work({helper})",
    "subject/slow.py": "from .meter import work\ndef step(): work(9)",
    "subject/plugin.py": "from .meter import HOOKS, work\nHOOKS.append(lambda: work(1))",
    "subject/core.py": textwrap.dedent("""
        import collections.abc, functools
        from . import settings
        from .meter import HOOKS, work
        {import}
        {plugin}
        LIMIT = {limit}
        {shadow}
        def twice(f): return lambda: (f(), f())
        def register(f): HOOKS.append(lambda: work(1)); return f
        def body(): {body}
        def default(n={default}): work(n)
        {decorator}
        def decorated(): work(1)
        def decorated_again(): decorated(); decorated()
        def scaled(): work(settings.SCALE)
        def dynamic(): work(vars(settings)["TABLE"]["a"])
        def imported(): step()
        def hooks(): [hook() for hook in HOOKS]
        def measured(): work(len("a"))
        class Base:
            size = {field}
            def run(self): work(1)
        class Heavy(Base):
            def run(self): work(7)
        class Child({base}):
            {override}
            {dunder}
        def method(): Child().run()
        def field(): work(Child.size)
        def asks(): work(1 if hasattr(Child, "quick") else 2)
        def iterable(): work(isinstance(Child(), collections.abc.Iterable))
    """),
}
ENTRIES = (
    "body default decorated_again scaled dynamic imported hooks measured method field asks iterable"
)
COUNT = """
import sys
from subject import core, meter
for name in sys.argv[1:]:
    meter.count[0] = 0
    getattr(core, name)()
    print(meter.count[0])
"""


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
def test_no_changed_count_is_ever_unchanged(tmp_path, seed):
    rng, names = random.Random(seed), ENTRIES.split()
    suite = "".join(f"def time_{name}(): core.{name}()\n" for name in names)
    project = Project(tmp_path, f"from subject import core\n{suite}")
    chosen = {slot: rng.choice(forms) for slot, forms in SLOTS.items()}

    def commit():
        made = project.commit({name: text.format(**chosen) for name, text in PACKAGE.items()})
        printed = subprocess.check_output([sys.executable, "-Bc", COUNT, *names], cwd=tmp_path)
        return made, printed.split()

    history = [commit()]
    for slot in rng.sample(list(SLOTS), len(SLOTS)):
        chosen[slot] = rng.choice([each for each in SLOTS[slot] if each != chosen[slot]])
        history.append(commit())
    changed = skipped = 0
    with tracing(project) as exposures:
        for (before, old), (after, new) in pairwise(history):
            found = exposures(before, after, [f"time_{name}" for name in names]).values()
            for name, exposure, was, now in zip(names, found, old, new, strict=True):
                assert was == now or exposure != "none", (name, project.git("diff", before, after))
                changed, skipped = changed + (was != now), skipped + (exposure == "none")
    assert changed and skipped
