import numpy as np

from tests.support.simulation import MACHINES, SimulatedLine, levels, named_culprits, search


def test_it_is_about_the_share_of_right_culprits_even_where_the_noise_model_is_broken():
    named = np.array([each for name in MACHINES for each in named_culprits(name, range(60))])
    for low, high, error in [(0, 0.8, 0.15), (0.8, 0.99, 0.08), (0.99, 1, 0.015)]:
        group = named[(low <= named[:, 0]) & (named[:, 0] < high)]
        stated, right = group.mean(axis=0)
        assert len(group) > 30
        assert abs(stated - right) < error


def test_other_steps_cast_no_doubt_on_the_largest():
    for steps in ({5: 1.3, 15: 1.25, 25: 1.45}, {9: 10, 20: 1.2}):
        assert search(SimulatedLine(levels(steps), 0.02)).confidence > 0.99


def test_a_small_step_between_two_builds_alone_is_not_certain_however_steady():
    assert search(SimulatedLine([1, 1.04], 0.001)).confidence < 0.9
