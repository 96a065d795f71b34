import numpy as np
import pytest

from tests.support.simulation import MACHINES, SimulatedLine, levels, named_culprits, search

# Beyond a bias of 1%, a small step and a lucky build look alike, and the confidence is too high.
# These are the most by which it may be so below 99%; the manual gives the figures.
OVERCONFIDENCE = {"builds biased by 2%": 0.25, "builds biased by 4%": 0.5}


@pytest.mark.parametrize("machine", MACHINES)
def test_each_machine_on_its_own_is_right_at_99_percent_and_as_stated_below(machine):
    named = np.array(list(named_culprits(machine, range(70))))
    sure, unsure = named[named[:, 0] >= 0.99], named[named[:, 0] < 0.99]
    assert min(len(sure), len(unsure)) >= 8
    assert sure[:, 1].all()
    stated, right = unsure.mean(axis=0)
    assert stated - right < OVERCONFIDENCE.get(machine, 0.03)


def test_other_steps_cast_no_doubt_on_the_largest():
    for steps in ({5: 1.3, 15: 1.25, 25: 1.45}, {9: 10, 20: 1.2}):
        assert search(SimulatedLine(levels(steps), 0.02)).confidence > 0.99


def test_a_small_step_between_two_builds_alone_is_not_certain_however_steady():
    assert search(SimulatedLine([1, 1.04], 0.001)).confidence < 0.9
