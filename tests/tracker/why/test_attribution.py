"""Made-up profiles of real edits, so that every cost is known."""

import itertools
import random
from dataclasses import replace

import pytest

from perfkit.tracker.git import Repository
from perfkit.tracker.measuring.tasks import Pair, Stacks
from perfkit.tracker.storage.records import Frame, Profile
from perfkit.tracker.why.attribution import Attribution
from perfkit.tracker.why.costs import Costs
from perfkit.tracker.why.edits import Edits
from perfkit.tracker.why.flame import MOST_NODES, flame_graph
from perfkit.tracker.why.summary import summarise
from tests.support.projects import Project

SOURCE = """\
LIMIT = 2

def main():
    return parse() + render()

def parse(text=""):
    return len(text) * LIMIT

def render():
    return 1
"""


def edits_of(path, after):
    project = Project(path)
    base = project.commit({"app.py": SOURCE})
    (path / "app.py").unlink()
    return Edits(Repository(path), base, project.commit(after))


@pytest.fixture(scope="module")
def no_edits(tmp_path_factory):
    return edits_of(tmp_path_factory.mktemp("same"), {"app.py": SOURCE})


def frame(name, file="app.py", line=1):
    return Frame(name, file, line, "project")


def attribution(edits, before, after, measured=None, *, noise=0.02, seed=0, count=8):
    """A side maps stacks, as in "main parse", to their costs."""
    draw, names = random.Random(seed), sorted({*" ".join([*before, *after]).split()})
    numbers = {name: number for number, name in enumerate(names)}

    def sampled(side, speed):
        return [
            ([numbers[name] for name in stack.split()], cost * speed * draw.gauss(1, noise))
            for stack, cost in side.items()
        ]

    pairs = [
        Stacks(frames=[*map(frame, names)], sides=(sampled(before, speed), sampled(after, speed)))
        for speed in (draw.uniform(1, 2) for _ in range(count))
    ]
    measured = measured or Pair(sum(before.values()), sum(after.values()))
    return Attribution(Costs.of(pairs, edits, is_exact=False), edits, measured)


def sentence(found):
    return summarise(found, has_moved=True).sentence


def test_noise_seldom_names_a_function(no_edits):
    costs = {f"main f{number}": 1.0 for number in range(12)}
    runs = (attribution(no_edits, costs, costs, noise=0.3, seed=seed) for seed in range(200))
    assert sum(bool(each.functions()) for each in runs) <= 10


def test_costs_are_on_the_scale_of_the_runs_without_the_profiler(no_edits):
    before = {"main parse": 4, "main render": 4}
    found = attribution(no_edits, before, before | {"main parse": 16}, Pair(2, 3))
    (changed,) = found.functions()
    assert (changed.before, changed.after) == pytest.approx((1, 2), rel=0.05)
    assert sentence(found).endswith("No edit was found in it or in its callers.")


def test_a_change_of_the_profilers_overhead_alone_names_no_function(no_edits):
    found = attribution(no_edits, {"main parse": 2}, {"main parse": 2.4}, Pair(1, 1.01))
    assert found.changed and not found.functions()


def test_a_change_that_the_profile_does_not_show_is_not_blamed_on_an_edit(tmp_path):
    edits = edits_of(tmp_path, {"app.py": SOURCE.replace("return 1", "return 2")})
    before = {"main parse": 1, "main render": 1}
    found = attribution(edits, before, before | {"main render": 1.2}, Pair(2, 4))
    said = summarise(found, has_moved=True)
    assert said.sentence.startswith("The profile accounts for only") and not said.hunk


def test_a_stack_of_libraries_alone_counts_for_its_innermost_python_function(no_edits):
    found = attribution(no_edits, {"main": 1}, {"main": 1})
    names = {"time_model": "lib/suite.py", "run": "lib/engine.py", "matmul": ""}
    stack = tuple(Frame(name, file, 1, "library") for name, file in names.items())
    assert found.owner(stack).function == "run"


def test_an_edited_constant_is_tied_to_the_function_that_uses_it(tmp_path):
    edits = edits_of(tmp_path, {"app.py": SOURCE.replace("= 2", "= 9")})
    before = {"main parse": 1, "main render": 1}
    found = attribution(edits, before, before | {"main parse": 3})
    assert sentence(found).startswith("parse, which uses the edited LIMIT, takes more time")
    assert edits.hunk(frame("parse"))[-2:] == ["-LIMIT = 2", "+LIMIT = 9"]


def test_comments_docstrings_and_annotations_are_no_edit(tmp_path):
    tidied = SOURCE.replace('(text=""):', "(text: str = '') -> int:\n    '''Count.'''  # Why.")
    edits = edits_of(tmp_path, {"app.py": tidied.replace("return 1", "return 2")})
    assert [edits.is_edited(frame(name)) for name in ("parse", "render")] == [False, True]


@pytest.mark.parametrize(
    ("after", "moved"),
    [
        ({"app.py": f"\n\n{SOURCE}"}, frame("render", "app.py", 11)),
        ({"lib/né w.py": SOURCE}, frame("render", "lib/né w.py", 9)),
        ({"app.py": SOURCE.replace("render", "draw")}, frame("draw", "app.py", 9)),
        (
            {"app.py": SOURCE.partition("def render")[0], "view.py": "def render():\n    return 1"},
            frame("render", "view.py", 1),
        ),
    ],
)
def test_a_function_is_followed_when_it_moves(tmp_path, after, moved):
    edits = edits_of(tmp_path, after)
    assert edits.placed(frame("render", line=9), 0) == moved
    assert not edits.is_edited(moved)


def test_a_stored_profile_is_bounded_and_keeps_the_whole_cost(tmp_path):
    long_body = "".join(f"    x = '{'y' * 900}{number}'\n" for number in range(500))
    edits = edits_of(tmp_path, {"app.py": SOURCE + long_body})
    wide = {f"main render {'f' * 190}{number}": 1.0 for number in range(700)}
    deep = {" ".join(f"g{number}" for number in range(200)): 50.0}
    found = attribution(edits, wide | deep, {stack: 2 * at for stack, at in (wide | deep).items()})
    flame = flame_graph(found, "time_x")
    assert len(flame) == MOST_NODES
    assert all(b.depth <= a.depth + 1 for a, b in itertools.pairwise(flame))
    assert (flame[0].before, flame[0].after) == pytest.approx((750, 1500), rel=0.02)
    stored = Profile(summary="", flame=flame, hunk=edits.hunk(frame("render")))
    assert stored.hunk[-1] == "…"
    assert len(stored.model_dump_json()) < 100_000


def counted(found, **calls):
    return replace(found, calls={(name, "app.py"): each for name, each in calls.items()})


BOTH_EDITED = SOURCE.replace("+ render()", "+ render() + 0").replace("return 1", "return 2")


@pytest.mark.parametrize(
    ("calls", "start"),
    [
        ((10, 10), "render, which was edited, takes more time in each call"),
        (
            (10, 40),
            "main, which was edited, takes more time, mostly in render, "
            "which is called 40 times instead of 10",
        ),
    ],
)
def test_calls_tell_an_edited_caller_from_an_edited_callee(tmp_path, calls, start):
    edits, before = edits_of(tmp_path, {"app.py": BOTH_EDITED}), {"main": 1, "main render": 1}
    found = attribution(edits, before, before | {"main render": 4})
    assert sentence(counted(found, main=(1, 1), render=calls)).startswith(start)


def test_a_function_that_lost_its_decorator_answers_for_being_called_more(tmp_path):
    edits = edits_of(
        tmp_path, {"app.py": BOTH_EDITED.replace("def render", "@uncached\ndef render")}
    )
    found = attribution(edits, {"main": 1}, {"main": 1, "main render": 4})
    start = "render, which was edited, is called 9 times instead of 0"
    assert sentence(counted(found, main=(1, 1), render=(0, 9))).startswith(start)


def test_where_edits_share_the_change_their_common_caller_is_named(tmp_path):
    edits = edits_of(tmp_path, {"app.py": BOTH_EDITED.replace("* LIMIT", "* LIMIT * 2")})
    before = {"main": 1, "main parse": 1, "main render": 1}
    found = attribution(edits, before, dict.fromkeys(before, 3))
    assert sentence(found).startswith("main, which was edited, takes more time: 6")


def test_the_sentence_ends_where_the_time_does(tmp_path):
    edits = edits_of(tmp_path, {"app.py": SOURCE.replace("+ render()", "+ render(2)")})
    before = {"main": 1, "main render a b": 1}
    found = attribution(edits, before, before | {"main render a b": 5})
    assert "mostly in render: " in sentence(found)
    assert sentence(found).endswith("of the slowdown, and that time ends up in b.")


def test_the_benchmarks_own_function_owns_nothing_beneath_it(no_edits):
    found = attribution(no_edits, {"main": 1}, {"main": 1})
    stack = Frame("time_sort", "suite.py", 1, "suite"), Frame("ndarray.argsort", "", 0, "library")
    assert found.owner(stack) == stack[1]


def test_one_pair_names_only_what_is_plain(no_edits):
    before = {"main parse": 1, "main render": 1}
    found = attribution(no_edits, before, {"main parse": 7, "main render": 1.5}, count=1)
    assert [each.function for each in found.functions()] == ["parse"]


def test_the_sentence_passes_over_a_librarys_private_plumbing(tmp_path):
    edits = edits_of(tmp_path, {"app.py": SOURCE.replace("+ render()", "+ render(2)")})
    frames = [frame("main"), Frame("Module._call", "lib.py", 1, "library")]
    frames.append(Frame("conv2d", "", 0, "library"))
    pair = Stacks(frames=frames, sides=([([0, 1, 2], 1.0)], [([0, 1, 2], 4.0)]))
    found = Attribution(Costs.of([pair], edits, is_exact=False), edits, Pair(1, 4))
    assert sentence(found).startswith("main, which was edited, takes more time, mostly in conv2d:")
