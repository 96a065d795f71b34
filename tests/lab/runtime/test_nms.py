import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from perfkit.lab.models.model import Model
from perfkit.lab.runtime.executable import Executable
from perfkit.lab.runtime.reference import run_reference
from perfkit.lab.study.accuracy import Reference
from tests.support.graphs import graph_of, program_of


def nms_graph(batch, classes, points, *before, **attrs):
    return graph_of(
        *before,
        (f"nms = multiclass_nms {'moved' if before else 'boxes'} scores", attrs),
        inputs={"boxes": [batch, points, 4], "scores": [batch, classes, points]},
        outputs=["nms:0", "nms:1", "nms:2"],
    )


@given(
    st.integers(0, 1000),
    st.sampled_from([1, 30, 200]),
    st.sampled_from([0.0, 0.5, 1.0]),
    st.sampled_from([3, 1000]),
    st.sampled_from([5, 150]),
)
def test_the_tuned_kernel_keeps_the_boxes_of_the_plain_one(seed, points, threshold, top_k, keep):
    rng = np.random.default_rng(seed)
    corners = rng.uniform(0, 30, (2, points, 2))
    boxes = np.concatenate([corners, corners + rng.uniform(-2, 30, corners.shape)], axis=2)
    tied_scores = rng.random((2, 3, points)).round(2)
    inputs = {"boxes": np.float32(boxes), "scores": np.float32(tied_scores)}
    attrs = {"score_threshold": threshold, "iou_threshold": 0.4, "top_k": top_k, "keep": keep}
    graph = nms_graph(2, 3, points, **attrs)
    np.testing.assert_equal(Executable(graph).run(inputs), run_reference(graph, inputs))


def far_boxes():
    """Three small boxes near x = 3,500, where bf16 has a step of 16. Two overlap heavily."""
    boxes = [[3500, 10, 3506, 20], [3500.5, 10, 3506.5, 20], [3507, 10, 3513, 20]]
    scores = np.zeros((1, 80, 3), np.float32)
    scores[0, 79], scores[0, 0, 1] = [0.9, 0.8, 0.7], 0.6
    return {"boxes": np.float32([boxes]), "scores": scores}


@pytest.mark.parametrize("variant", ["fp32", "bf16", "bf16-wide", "bf16-no-orphans"])
def test_far_boxes_are_told_apart_in_every_variant(variant):
    graph, inputs = nms_graph(1, 80, 3), far_boxes()
    program = program_of(Model(graph, inputs), variant)
    detections, count, candidates = program.run(inputs).values()
    assert (count[0], candidates[0]) == (3, 4)
    assert detections[0, :4, [0, 2]].T.tolist() == [[79, 3500], [79, 3507], [0, 3500.5], [-1, -1]]
    boxes = Reference(Model(graph, inputs)).accuracy_of(program).boxes
    assert (boxes.survived, boxes.total) == (3, 3)


def test_far_boxes_that_went_through_bf16_are_reported_lost_despite_a_small_error():
    graph = nms_graph(1, 80, 3, "moved = relu boxes")
    model = Model(graph, far_boxes())
    accuracy = Reference(model).accuracy_of(program_of(model))
    assert accuracy.error < 0.01
    assert (accuracy.boxes.survived, accuracy.boxes.total) == (0, 3)
