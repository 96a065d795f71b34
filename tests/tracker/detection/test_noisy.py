import runpy

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from perfkit.tracker.detection.detect import detect
from perfkit.tracker.history.series import Series
from perfkit.tracker.storage.records import SeriesKey
from tests.support.outside_data import outside_data

TRIALS = 40


def series(values, positions=None):
    positions = np.arange(len(values)) if positions is None else positions
    return Series(SeriesKey("b", "m", "e"), positions.astype(np.int32), np.array(values, float))


def trials(logarithms, noise):
    """The changes found in each of several draws."""
    random = np.random.default_rng(0)
    draws = [logarithms(random) for _ in range(TRIALS)]
    drawn = [series(np.exp(each + random.normal(0, noise, len(each)))) for each in draws]
    return [found.changes for found in detect(drawn)]


def stairs(*stretches):
    return np.concatenate([np.full(count, np.log(level)) for level, count in stretches])


def share(found, expected, margin=0):
    return np.mean(
        [
            len(changes) == len(expected)
            and all(abs(c.bad - at) <= margin for c, at in zip(changes, expected, strict=True))
            for changes in found
        ]
    )


def wandering(random):
    return np.convolve(random.normal(0, 0.01, 210), 0.6 ** np.arange(10))[10:210]


QUIET = {
    "plain": lambda random: np.zeros(200),
    "outliers": lambda random: np.r_[(random.random(190) < 0.05) * random.random(190), [0] * 10],
    "two modes": lambda random: 0.2 * (random.random(200) < 0.4),
    "two modes that linger": lambda random: 0.2 * (np.cumsum(random.random(200) < 0.3) % 2),
    "noise with a memory": wandering,
    "noise that grows": lambda random: np.r_[np.zeros(130), random.normal(0, 0.05, 70)],
    "slight drift": lambda random: np.linspace(0, 0.012, 200),
    "a loaded machine": lambda random: random.exponential(0.1, 12),
}


@pytest.mark.parametrize("name", QUIET)
def test_noise_seldom_raises_an_alert(name):
    assert share(trials(QUIET[name], 0.01), []) >= 0.8


@pytest.mark.parametrize(
    ("levels", "noise", "expected"),
    [
        ([(1, 60), (1.06, 30)], 0.01, [60]),
        ([(1, 60), (2, 6), (2.1, 30)], 0.005, [60, 66]),
        ([(1, 100), (1.08, 3)], 0.01, [100]),
        ([(1, 100), (1.5, 1)], 0.01, [100]),
        ([(1, 4), (10, 3), (1, 5)], 0.08, [4, 7]),
        ([(1, 1), (1.3, 2)], 0.01, [1]),
        ([(1, 1), (2, 1)], 0.01, [1]),
    ],
    ids=["plain", "small after big", "fresh", "newest", "brief", "three points", "two points"],
)
def test_steps_are_found_at_their_commit(levels, noise, expected):
    assert share(trials(lambda _: stairs(*levels), noise), expected) >= 0.85


def test_a_step_smaller_than_the_gap_between_two_modes():
    found = trials(lambda r: stairs((1, 120), (1.08, 80)) + 0.2 * (r.random(200) < 0.5), 0.01)
    assert share(found, [120], margin=2) >= 0.75


def test_the_interval_holds_the_true_ratio():
    found = trials(lambda _: stairs((1, 30), (1.2, 30)), 0.02)
    intervals = [changes[0].interval for changes in found]
    assert np.mean([low < 1.2 < high for low, high in intervals]) >= 0.9
    assert all(high / low < 1.06 for low, high in intervals)


def test_creep_is_one_alert_that_spans_it():
    found = trials(lambda _: np.r_[np.zeros(80), np.linspace(0, 0.15, 60), [0.15] * 60], 0.01)
    creeps = [changes[0] for changes in found if [c.shape for c in changes] == ["creep"]]
    assert len(creeps) >= 0.85 * TRIALS
    assert all(c.good < 100 and c.bad > 120 and 1.11 < c.ratio < 1.2 for c in creeps)


def test_steps_under_the_threshold_add_up_to_creep():
    [found] = detect([series(np.repeat(1.01 ** np.arange(10), 20))])
    [creep] = found.changes
    assert (creep.shape, creep.ratio) == ("creep", pytest.approx(1.01**9))


def test_no_step_is_lost_or_doubled_between_windows():
    lengths = np.random.default_rng(1).integers(20, 80, 400)
    levels = [(1 + index % 2 / 4, count) for index, count in enumerate(lengths)]
    noise = np.random.default_rng(2).normal(0, 0.005, lengths.sum())
    [found] = detect([series(np.exp(stairs(*levels) + noise))])
    assert [change.bad for change in found.changes] == lengths.cumsum()[:-1].tolist()


def test_a_step_in_a_gap_spans_the_gap():
    [found] = detect([series([1] * 10 + [2] * 10, np.r_[0:10, 50:60])])
    assert [(change.good, change.bad) for change in found.changes] == [(9, 50)]


@pytest.mark.parametrize(("before", "after", "ratio"), [(0, 5, None), (5, 0, 0), (-2, -1, 0.5)])
def test_zero_and_negative_values(before, after, ratio):
    [found] = detect([series([before] * 10 + [after] * 10)])
    [change] = found.changes
    assert (change.bad, change.ratio) == (10, ratio)
    assert (change.after > change.before) == (after > before)


@pytest.mark.filterwarnings("error")
@given(st.lists(st.lists(st.floats(-1e200, 1e200), min_size=1, max_size=30), max_size=3))
def test_levels_tile_any_series_whatever_its_company(drawn):
    together = detect([series(values) for values in drawn])
    for values, found in zip(drawn, together, strict=True):
        covered = [at for level in found.levels for at in range(level.start, level.end + 1)]
        assert covered == list(range(len(values)))
        assert detect([series(values)]) == [found]


@pytest.mark.parametrize(("name", "least"), [("single", 0.80), ("multi", 0.92)])
def test_the_labelled_series(name, least):
    scorer = runpy.run_path(str(outside_data("detection/score.py")))
    rows = scorer["read"](outside_data(f"detection/{name}.jsonl"))
    predictions = {
        row["id"]: [c.bad for c in found.changes if name == "multi" or c.after > c.before]
        for row, found in zip(rows, detect([series(row["values"]) for row in rows]), strict=True)
    }
    score = scorer["score"](rows, predictions)
    assert score["f1"] >= least
    assert name == "multi" or score["false_alarms_per_1000"] <= 0.6
