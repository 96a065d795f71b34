import random

from hypothesis import given
from hypothesis import strategies as st
from packaging.requirements import Requirement

from perfkit.tracker.builds.resolution import Package, Resolution

NAMES = ["a", "b", "c"]
bounds = st.sampled_from(["", ">=2", ">=4", "<2", "<4", "==3", "!=5", ">=2,<5"])
requirements = st.dictionaries(st.sampled_from(NAMES), bounds).map(
    lambda chosen: [name + bound for name, bound in chosen.items()]
)


def resolve(resolution, wanted, newest=5):
    """Resolve as pip would, against an index that has versions 1 to `newest` of everything."""

    def solve(constraints):
        chosen = [Package("project", "1", "", "", wanted, True)]
        for name in (Requirement(each).name for each in wanted):
            limits = [at for at in map(Requirement, [*wanted, *constraints]) if at.name == name]
            versions = map(str, range(newest, 0, -1))
            allowed = [each for each in versions if all(each in at.specifier for at in limits)]
            if not allowed:
                return None
            chosen.append(Package(name, allowed[0], "", "", [], False))
        return chosen

    return {each.name: each.version for each in resolution.resolve(solve)[1:]}


@given(st.lists(requirements, min_size=2, max_size=8), st.integers())
def test_a_revision_gets_the_same_packages_in_any_order_of_builds(history, seed):
    shared = Resolution()
    for wanted in random.Random(seed).sample(history, len(history)):
        assert resolve(shared, wanted) == resolve(Resolution(), wanted)


def test_a_release_that_appears_meanwhile_is_held_back_unless_it_is_demanded():
    shared = Resolution()
    assert resolve(shared, ["a", "b"]) == {"a": "5", "b": "5"}
    assert resolve(shared, ["a>=2", "b>=6", "c"], newest=6) == {"a": "5", "b": "6", "c": "6"}
