from types import SimpleNamespace

import pytest

from perfkit.tracker.gate.pull_request import decide


@pytest.mark.parametrize(
    ("bound", "pairs", "note", "passes"),
    [
        (1.05, 20, None, True),
        (1.2, 20, None, False),
        (None, 20, None, False),
        (1.05, 6, None, False),
        (1.05, 20, "it was not compiled", False),
    ],
)
def test_what_is_inconclusive_passes_only_on_a_sound_bound(bound, pairs, note, passes):
    benchmark = SimpleNamespace(verdict="inconclusive", muted=False, pairs=pairs, note=note)
    result = SimpleNamespace(verdict="inconclusive", bound=bound, benchmarks=[benchmark])
    assert decide(result, 0.1)[0] is passes
