"""Histories that once ended with the wrong alerts, played on a simulated machine."""

from contextlib import ExitStack
from unittest.mock import patch

import pytest

from tests.support.oracle.machine import BENCHMARK, OTHER
from tests.support.oracle.memory import memory_tracker
from tests.support.oracle.real import real_tracker
from tests.support.oracle.world import World


@pytest.fixture
def world():
    world = World(0)
    world.noise = 0.003
    return world


def tracking(world, open_tracker):
    with ExitStack() as stack:
        tracker = stack.enter_context(open_tracker(world, 0))
        stack.enter_context(patch("perfkit.tracker.budget.time", tracker.machine))
        tracker.night()
        yield tracker


@pytest.fixture
def loop(world):
    yield from tracking(world, memory_tracker)


@pytest.fixture
def real(world):
    yield from tracking(world, real_tracker)


def costs(tracker):
    """Run a night, and give what each open culprit still costs."""
    opened = [each for each in tracker.night() if each.is_open]
    assert all(each.status == "confirmed" for each in opened)
    return {tracker.machine.name_of(each.culprit): each.remaining for each in opened}


def about(expected):
    return pytest.approx(expected, rel=0.015)


def test_a_partial_fix_leaves_the_alert_open_with_what_remains(world, loop):
    slow = world.change(4, "a")
    assert costs(loop) == about({slow: 4})
    world.change(0.35, "a")
    assert costs(loop) == about({slow: 1.4})
    fix = world.change(1 / 1.4, "a")
    assert [at.fixed_by for at in loop.night() if at.kind == "regression"] == [fix]


def test_one_night_reverts_two_of_three_slowdowns(world, loop):
    small, large, other = (world.change(size) for size in (1.08, 1.4, 1.4))
    loop.night()
    world.revert(small), world.revert(large)
    assert costs(loop) == about({other: 1.4})


def test_a_revert_is_found_among_the_slowdowns_of_its_night(world, loop):
    old = world.change(1.15)
    loop.night()
    new = world.change(1.4)
    world.revert(world.change(1.08)), world.revert(old)
    assert costs(loop) == about({new: 1.4})


def test_a_revert_and_an_equal_slowdown_do_not_hide_each_other(world, loop):
    old = world.change(1.08)
    loop.night()
    world.revert(old)
    new = world.change(1.08)
    world.host = 0.7
    assert costs(loop) == about({new: 1.08})


@pytest.mark.parametrize("sizes", [(1.1, 1, 1.05), (1.05, 1, 1.1), (1.05, 1.1, 1.06), (3.4, 5.3)])
@pytest.mark.parametrize("on_main", [None, 0, 1], ids=["no branch", "a branch", "both"])
def test_every_step_of_a_night_gets_its_culprit(world, loop, sizes, on_main):
    guilty, tip = {}, world.main
    for index, size in enumerate(sizes):
        if on_main is None or index < on_main:
            guilty[world.change(size)] = size
        else:
            tip = world.change(size, on=tip)
            guilty[tip] = size
    if on_main is not None:
        world.merge(tip)
    world.host = 0.6
    assert costs(loop) == about({at: size for at, size in guilty.items() if size != 1})


def test_a_branch_is_not_blamed_for_a_step_that_it_took_from_the_main_line(world, loop):
    draft, early = world.change(on=world.main), world.change(1.08)
    loop.night()
    first = world.change(1.2, on=world.merge(world.main, into=draft))
    world.merge(second := world.change(1.06, on=first))
    assert costs(loop) == about({early: 1.08, first: 1.2, second: 1.06})


def test_creep_adds_up_against_the_anchor(world, loop):
    opened = []
    for host in (1.4, 0.8, 1.2, 0.9, 1):
        world.change(1.009)
        world.host = host
        opened.append([each.shape for each in loop.night() if each.is_open])
    assert (opened[:3], opened[-1]) == ([[], [], []], ["creep"])


def test_what_fixes_leave_behind_adds_up_to_an_alert(world, loop):
    for file in "abc":
        world.change(1.3, file)
        loop.night()
        world.change(1.02 / 1.3, file)
        alerts = [each for each in loop.night() if each.is_open]
    assert [each.shape for each in alerts] == ["creep"]
    assert alerts[0].remaining > 1.03


def test_an_edited_benchmark_fixes_nothing(world, loop):
    slow = world.change(3)
    loop.night()
    world.suite_version, world.suite_scale = 2, 1 / 3
    world.change(), world.change()
    assert costs(loop) == about({slow: 3})


def test_a_release_made_aside_fixes_nothing_and_a_dropped_commit_is_not_open(world, real):
    fork = world.tags["v1.0"] = world.main
    slow = world.change(3)
    real.night()
    world.tags["v1.0.1"] = world.change(on=fork)
    real.night(tags=True)
    assert costs(real) == about({slow: 3})
    world.main = fork
    assert [each.status for each in real.night() if each.kind == "regression"] == ["fixed"]


def test_a_range_of_tags_takes_both_its_ends_first(world, real):
    for tag in ("v1", "v2a1", "v2a2", "v2a3", "v2"):
        world.tags[tag] = world.change()
    real.night(35, tags=True, git_range="v1..v2")
    measured = set(map(real.machine.name_of, real.result.measured))
    assert measured >= {world.tags["v1"], world.tags["v2"]}
    assert real.result.postponed


def suspected(world, real, *changes):
    """Measure only the ends of some changes, with no time to pair them."""
    for _ in range(5):
        world.change()
    real.night()
    guilty = [world.change(*each) for each in changes]
    world.change()
    [incident] = {each.id for each in real.night(1) and real.alerts().incidents if each.is_open}
    return guilty, incident


def test_the_button_gives_each_benchmark_of_a_range_its_own_culprit(world, real):
    world.has_other = True
    (first, second), incident = suspected(world, real, (2, "a"), (3, "other"))
    assert real.press_bisect(incident).verdict == "found"
    found = {
        real.machine.name_of(each.culprit): [alert.benchmark for alert in each.alerts]
        for each in real.alerts().incidents
    }
    assert found == {first: [BENCHMARK], second: [OTHER]}


def test_the_button_finds_both_steps_of_one_range(world, real):
    guilty, incident = suspected(world, real, (3.4,), (5.3,))
    real.press_bisect(incident)
    assert [real.machine.name_of(at.culprit) for at in real.alerts().incidents] == guilty[::-1]


def test_the_button_rules_out_a_slow_host_in_a_few_pairs(world, real):
    for _ in range(5):
        world.change()
    real.night()
    world.change(), world.change()
    world.host, world.noise = 10.8, 0.05
    [alert] = real.night(1)
    started = real.machine.seconds
    assert real.press_bisect(alert.id).verdict == "no-change"
    assert real.machine.seconds - started < 20
    assert [each.status for each in real.alerts().alerts] == ["dismissed"]


def test_no_alert_stands_where_nothing_that_runs_has_changed(world, real):
    world.change()
    world.host, real.machine.exposure = 1.84, "none"
    assert real.night(1) == []


def test_pairs_in_doubt_dismiss_nothing_and_say_why(world, real):
    world.change()
    world.host, real.machine.doubt = 2, "x.c was not compiled"
    [alert] = real.night()
    assert (alert.status, alert.unpaired) == ("suspected", "x.c was not compiled")
    assert real.result.unpaired == {BENCHMARK: "x.c was not compiled"}
    started = real.machine.seconds
    assert real.night() == [alert]
    assert real.machine.seconds - started < 1


def test_a_new_slowdown_does_not_inherit_the_decision_on_a_dropped_one(world, loop):
    fork = world.main
    world.change(1.4)
    loop.accept(*loop.night())
    world.main = fork
    world.change()
    loop.night()
    new = world.change(1.4)
    assert costs(loop) == about({new: 1.4})


def test_a_speed_up_does_not_hide_the_slowdowns_that_follow_it_on_its_night(world, loop):
    for _ in range(6):
        world.change()
    loop.night()
    world.change(), world.change(0.8)
    slow = world.change(1.25)
    world.change()
    assert costs(loop) == about({slow: 1.25})


def test_a_faster_host_does_not_hide_a_slower_package(world, loop):
    for _ in range(6):
        world.change()
    loop.night()
    world.release, world.release_factors["2"], world.host = "2", 1.2, 0.4
    for _ in range(4):
        world.change()
    opened = [(each.cause, each.remaining) for each in loop.night() if each.is_open]
    assert opened == [("environment", about(1.2))]
