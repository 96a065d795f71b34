import json
import math
import time
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import perfkit
from perfkit.lab.study.ablate_passes import PassSearch
from perfkit.shipped.children import Crash, in_child
from perfkit.shipped.engines import Settings, load_engine
from perfkit.shipped.model import ShippedModel
from perfkit.shipped.outline import Op, Outline
from perfkit.shipped.pass_search import find_culprits, first_wrong_op
from tests.support.engines import installed
from tests.support.faulty_engine import PASSES, Faulty
from tests.support.graphs import document
from tests.support.shipped_models import classifier

HEAD = document(
    "features = conv2d x w",
    ("row = squeeze features", {"axes": [2]}),
    ("steps = transpose row", {"perm": [0, 2, 1]}),
    "logits = matmul steps classes",
    "y = tanh logits",
    inputs={"x": [2, 8, 1, 5]},
    weights={"w": [8, 8, 1, 1], "classes": [8, 4]},
)


@given(st.sets(st.sampled_from(PASSES), min_size=1, max_size=3))
def test_each_pass_that_does_harm_by_itself_is_found_in_few_trials(harmful):
    tried = set()
    found = find_culprits(PASSES, lambda off: tried.add(off) or harmful <= off)
    assert set(found) == harmful
    assert len(tried) <= 1 + len(harmful) * (2 + math.ceil(math.log2(len(PASSES))))


@given(st.sets(st.sampled_from(PASSES), min_size=2, max_size=4))
def test_of_passes_that_do_harm_together_the_last_is_blamed(chain):
    assert find_culprits(PASSES, lambda off: bool(chain & off)) == [max(chain, key=PASSES.index)]


def test_a_pass_that_the_model_needs_does_not_hide_the_culprit():
    assert find_culprits(PASSES, lambda off: "pass30" in off and "pass21" not in off) == ["pass30"]
    assert find_culprits(PASSES, lambda off: False) == []


@given(st.data())
def test_the_first_wrong_op_is_found_in_any_graph(data):
    ops = []
    for index in range(data.draw(st.integers(1, 30))):
        earlier = st.sampled_from(["x", *(op.name for op in ops)])
        ops.append(
            Op(f"v{index}", "op", tuple(data.draw(st.lists(earlier, min_size=1))), (f"v{index}",))
        )
    outline = Outline({}, ops)
    faulty = data.draw(st.sampled_from(outline.leading_to([ops[-1].name])))
    wrong, readable = outline.after([faulty.name]), outline.after(["x"])
    assert first_wrong_op(outline, ops[-1].name, readable, wrong.__contains__) == faulty


@pytest.mark.parametrize("harm", ["crash", "wrong", "slow"])
@pytest.mark.slow
def test_each_symptom_is_searched_in_children(harm):
    search = PassSearch(ShippedModel("any", Faulty(harm)), None)
    finding, culprits = search.find([Settings()])
    assert (finding.symptom, culprits, finding.error_without) == (harm, ["pass17"], 0)
    assert search.trials < len(PASSES) / 2


def test_a_child_that_hangs_is_ended():
    with pytest.raises(Crash, match="no answer in 1 s"):
        in_child(partial(time.sleep, 60), 1)


def test_each_of_onnxruntimes_optimisers_can_be_turned_off(tmp_path):
    engine, path = load_engine("onnxruntime"), str(classifier(tmp_path / "m.onnx"))
    passes = engine.passes(path, Settings())
    assert {"ConstantFolding", "ConvBNFusion", "MatMulAddFusion"} <= set(passes)
    session = engine.load(path, Settings(without_passes=frozenset(passes)))
    assert session.run({"x": np.ones((1, 32), np.float32)})["y"].shape == (1, 10)


def test_the_lab_writes_a_head_that_paddle_computes_rightly(tmp_path):
    installed("paddle")
    (tmp_path / "head.json").write_text(json.dumps(HEAD))
    (row,) = perfkit.run(tmp_path / "head.json", engines="paddle", variants="fp32").variants
    assert row.error < 1e-5


@pytest.mark.slow
def test_a_real_fault_of_paddles_is_traced_to_its_pass_and_its_op(tmp_path):
    if installed("paddle").version != "3.3.1":
        pytest.skip("this fault is known in Paddle 3.3.1")
    (tmp_path / "head.json").write_text(json.dumps(HEAD))
    result = perfkit.ablate(tmp_path / "head.json", engine="paddle", passes=True)
    assert result.culprits == ("reshape_transpose_matmul_fuse_pass",)
    assert (result.finding.symptom, result.finding.first_wrong_op.name) == ("wrong", "logits")
    assert result.finding.error_without < 1e-5 and result.trials < result.passes / 2
