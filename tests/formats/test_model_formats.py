"""What a release wrote keeps its meaning. The samples beside this file never change."""

from pathlib import Path

import numpy as np
import pytest

import perfkit
from perfkit.lab.models.loader import load_model
from perfkit.lab.runtime.reference import run_reference

GRAPH = Path(__file__).with_name("graph-v1.json")
PLACEMENT = Path(__file__).with_name("placement-v1.json")


def test_a_graph_of_version_1_computes_what_it_did():
    x = np.array([4, 1, 1, 2], np.float32).reshape(1, 2, 1, 2)
    outputs = run_reference(load_model(GRAPH).graph, {"x": x})
    assert outputs["result"].tolist() == [[[[2 * 6.5 * 9 + 1, 1]]]]
    seeded = (outputs["shifted"] - outputs["result"]).ravel()
    assert seeded == pytest.approx([0.5738, -0.9962], abs=1e-4)


def test_a_placement_of_version_1_places_what_it_did():
    nodes = perfkit.explain(GRAPH, variant=PLACEMENT, fuse=False).nodes
    assert [node.name for node in nodes if node.precision == "bf16"] == ["conv", "relu", "y"]
