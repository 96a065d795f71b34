"""With --package, a release may need the dependencies of its day, which may be the real cause."""

import shutil

import pytest

import perfkit
from tests.support.projects import Project
from tests.support.wheels import DEPENDENT_SUITE, bare_python, costing

pytestmark = pytest.mark.slow


def bisect(tmp_path, index, core_costs, releases, cost="dep.COST * core.COST"):
    """`releases` gives each one's cost, and the versions of `core` that let it be imported."""
    for year, each in enumerate(core_costs, 1):
        index.release("core", f"{year}", cost=each, date=f"202{year}-01-01T00:00:00Z")
    for number, (year, own, works_with) in enumerate(releases, 1):
        source = f"import core\nassert core.VERSION in {works_with!r}\nCOST = {own}"
        date = f"202{year}-0{number + 1}-01T00:00:00Z"
        index.release("dep", f"{number}", requires=["core"], source=source, date=date)
    python, site = bare_python(tmp_path / "user")
    shutil.unpack_archive(max(index.folder.glob("core-*")), site, "zip")
    kind = f"existing:{python}"
    project = Project(tmp_path / "project", DEPENDENT_SUITE, environment_type=kind)
    files = costing(cost)
    project.commit({name: f"import dep, core\n{text}" for name, text in files.items()})
    with index.served():
        return perfkit.bisect("1", f"{len(releases)}", package="dep", config=project.config)


def names(packages):
    return [each.name for each in packages]


def test_the_culprit_is_checked_with_its_neighbours_dependencies(tmp_path, index):
    found = bisect(tmp_path, index, [1, 2], [(1, 1, "1"), (1, 1, "1"), (2, 5, "12")])
    assert (found.culprit, found.ratio) == ("3", pytest.approx(5))
    assert names(found.why.packages) == ["dep"]


def test_both_causes_are_named_where_they_cannot_be_parted(tmp_path, index):
    found = bisect(tmp_path, index, [1, 2], [(1, 1, "1"), (2, 5, "2")])
    assert (found.culprit, names(found.why.packages)) == ("2", ["core", "dep"])
    assert "dep 2 or core 1 → 2 is the cause" in found.note


def test_a_release_is_not_blamed_for_the_dependencies_that_its_date_gave_it(tmp_path, index):
    found = bisect(tmp_path, index, [1, 3], [(1, 1, "1"), (2, 1, "12")])
    assert (found.verdict, found.culprit) == ("inconclusive", None)
    assert "the cause is core 1 → 2" in found.note


def test_a_release_that_fails_only_when_it_is_called_is_backdated_too(tmp_path, index):
    cost = "dep.COST / (core.VERSION == '1')"
    found = bisect(tmp_path, index, [1, 1], [(1, 1, "12"), (1, 4, "12")], cost)
    assert (found.culprit, found.ratio) == ("2", pytest.approx(4))
