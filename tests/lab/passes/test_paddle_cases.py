"""Our placement against what PaddlePaddle 3.3.1's own passes did to the same graphs."""

import json

from perfkit.lab.importers.json_graph import graph_from_json
from tests.support.graphs import placed, sequence
from tests.support.outside_data import outside_data


def cases():
    listed = json.loads(outside_data("cases/placement.json").read_text())["cases"]
    assert listed
    return [(case, graph_from_json(case["graph"])) for case in listed]


def test_bf16_marks_exactly_the_ops_that_paddle_marks():
    for case, graph in cases():
        marked = [n.name for n in placed(graph, fuse=False).nodes if n.precision == "bf16"]
        assert sorted(marked) == sorted(case["bf16"]), case["name"]


def test_unsquashed_each_op_has_paddles_conversions():
    # Paddle converts lists in a later pass, and converts weights on every run.
    for case, graph in cases():
        if not any(n.op in ("concat", "split") or "b" in n.inputs for n in graph.nodes):
            ours = sequence(placed(graph, "bf16-no-squash", fuse=False)).split()
            theirs = case["paddle_before_squash"].split()
            assert [op for op in ours if "Q" in op] == [op for op in theirs if "Q" in op]
