import numpy as np
import pytest

from perfkit.lab.runtime.reference import run_reference
from tests.support.graphs import graph_of, placed, seeded, sequence

WEIGHTS = {"w": [4, 4, 1, 1], "per_channel": [4, 1, 1], "per_column": [8], "m": [8, 8]}
WEIGHTS |= {name: [4] for name in ("g", "b", "mean", "var")}
WEIGHTS["zero"] = {"shape": [], "values": 0}
CONV = "c = conv2d x w"


@pytest.mark.parametrize(
    ("ops", "fused"),
    [
        ([CONV, "n = batch_norm c g b mean var", "a = add x n", "r = relu a"], "conv2d"),
        ([CONV, "a = subtract per_channel c", "d = divide a per_channel", "h = gelu d"], "conv2d"),
        (["p = matmul x m", "a = add p per_column", "r = add a x"], "linear"),
        ([CONV, "d = conv2d x w", "a = add c d"], "conv2d conv2d"),
        ([CONV, "later = relu x", "a = add c later"], "relu conv2d"),
        ([CONV, "a = add c per_column"], "conv2d add"),
        ([CONV, "a = divide per_channel c"], "conv2d divide"),
        ([CONV, "a = divide c zero"], "conv2d divide"),
        ([CONV, "a = add c c"], "conv2d add"),
        ([CONV, "r = relu c", "a = add r per_channel"], "conv2d add"),
        ([CONV, "a = add c x", "k = multiply a per_channel"], "conv2d multiply"),
        ([CONV, ("s = scale c", {"scale": 2})], "conv2d scale"),
    ],
)
def test_what_fuses_keeps_its_value(ops, fused):
    graph = graph_of(*ops, weights=WEIGHTS)
    result = placed(graph, "fp32")
    assert sequence(result) == fused
    (actual,), (expected,) = (run_reference(g, seeded(graph)).values() for g in (result, graph))
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-5)


def test_an_output_is_not_fused_away():
    graph = graph_of(CONV, "r = relu c", outputs=["c", "r"])
    assert sequence(placed(graph, "fp32")) == "conv2d relu"
