"""The accounts, the fit and the line, as pure functions."""

import math
import random

import pytest

from perfkit.tracker.alerts.accounts import Affinity, Move, account
from perfkit.tracker.alerts.fit import Observation, bits, fit, hull, spans
from perfkit.tracker.history.line import Line, Span
from tests.support.oracle.world import World
from tests.support.results import Results, noisy

THRESHOLD = math.log(1.03)


def moves(*ratios):
    return [Move(Span(at, at + 1), math.log(each), 0, THRESHOLD) for at, each in enumerate(ratios)]


def standing(debts):
    return {at.move.span.low: round(math.exp(at.left), 2) for at in debts if not at.is_paid}


@pytest.mark.parametrize("seed", range(200))
def test_no_slowdown_leaves_the_books(seed):
    rng, lost = random.Random(seed), 0.0
    sizes = [rng.choice([0.01, 0.02, 0.08, 0.3, 1]) * rng.uniform(-1, 1) for _ in range(30)]
    for size in sizes:
        lost = max(lost + size, 0)
    debts = account(moves(*map(math.exp, sizes)), lambda *_: rng.choice(list(Affinity)))
    owed = sum(each.left for each in debts if not each.is_paid)
    assert lost - THRESHOLD <= owed <= lost + 1e-9 + sum(abs(at) for at in sizes if abs(at) < 0.03)


def test_a_speed_up_pays_what_it_reverts_then_what_it_touches_then_the_nearest():
    def left(ties):
        def affinity(debt, _):
            return ties.get(debt.span.low, Affinity.UNRELATED)

        return standing(account(moves(2, 1.5, 1.1, 1 / 1.1), affinity))

    assert left({}) == {0: 2, 1: 1.5}
    assert left({1: Affinity.TOUCHES}) == {0: 2, 1: 1.36, 2: 1.1}
    assert left({0: Affinity.REVERTS, 1: Affinity.TOUCHES}) == {0: 1.82, 1: 1.5, 2: 1.1}


@pytest.mark.parametrize("exact", [True, False])
@pytest.mark.parametrize(("last", "remaining"), [(110, 1.1), (120, 1.2)], ids=["ratio", "sum"])
def test_reverting_an_old_step_leaves_a_later_one_open(tmp_path, exact, last, remaining):
    values = noisy((100, 12), (200, 12), (220, 12), (last, 12), noise=0 if exact else 0.002)
    results = Results(tmp_path).describe("track_x", perfkit={"exact": exact})
    [alert] = [each for each in results.extend({"track_x": values}).review().alerts if each.is_open]
    assert (alert.before, alert.remaining) == pytest.approx((200, remaining), rel=0.01)


def run(low, high, change, culprit=None):
    return Observation(bits(Span(low, high)), change, 0.005, abs(change) > 0.04, culprit)


def test_what_a_culprit_does_not_explain_is_a_step_of_its_own():
    runs = [run(0, 9, 0.5), run(4, 5, 0.3, "c5")]
    _, excess = fit(runs, THRESHOLD).steps
    assert (list(spans(excess.commits)), excess.size) == ([(5, 9), (0, 4)], pytest.approx(0.2))
    _, excess = fit([*runs, run(0, 4, 0)], THRESHOLD).steps
    assert (hull(excess.commits), bool(excess.proof)) == ((5, 9), True)


def test_a_wide_run_that_its_parts_contradict_is_no_step():
    wide = Observation(bits(Span(0, 8)), 0.1, 0.06, has_moved=True)
    assert fit([wide, run(0, 4, 0), run(4, 8, 0)], THRESHOLD).steps == []
    [creep] = fit([run(0, 8, 0.05), run(0, 4, 0.025), run(4, 8, 0.025)], THRESHOLD).steps
    assert creep.is_gradual


@pytest.mark.parametrize("seed", range(20))
def test_a_span_holds_just_the_commits_that_its_ends_differ_by(seed):
    world = World(seed)
    for _ in range(8):
        world.add_a_day()
    line = Line({name: each.parents for name, each in world.commits.items()}, [world.main])
    for _ in range(30):
        whole = Span(*sorted(world.rng.sample(range(len(line.order)), 2)))
        covered = set()
        for good, bad in line.pieces(whole):
            low, high = line.span(good, bad)
            own = set(line.order[low + 1 : high + 1])
            assert own == set(world.ancestors(bad)) - set(world.ancestors(good))
            covered |= own
        left = set(line.order[whole.low + 1 : whole.high + 1]) - covered
        assert all(len(world.commits[each].parents) == 2 for each in left)
