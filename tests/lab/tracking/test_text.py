from perfkit.tracker.report.incident_view import _in_a_line
from perfkit.tracker.storage.records import Details, Why


def test_an_op_that_got_faster_explains_no_regression():
    graph = Details(
        precision_changes=[],
        conversions_gained=[],
        conversions_lost=[],
        time_changes=[{"node": "n", "op": "softmax", "before": 2, "after": 1}],
        divergences=[],
    )
    why = Why(commit="c", author="Ada", message="", files=["a.py"], graph=graph)
    assert _in_a_line(why, is_regression=True) == "Changed a.py."
    assert _in_a_line(why, is_regression=False) == "Softmax went from 2 s to 1 s."
