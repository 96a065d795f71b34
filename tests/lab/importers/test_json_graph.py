import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from perfkit.errors import PerfkitError
from perfkit.lab.importers.json_graph import graph_from_json, load_json_graph
from perfkit.lab.importers.json_graph_writer import graph_to_json, save_json_graph
from perfkit.lab.ir.text import to_text
from perfkit.lab.passes.pipeline import apply_variant
from perfkit.lab.runtime.reference import run_reference
from tests.support.graphs import document, graph_of, random_graphs, seeded, variants


@given(random_graphs(), variants)
def test_a_written_graph_reads_back_the_same(graph, variant):
    for original in (graph, apply_variant(graph, variant)):
        copy = graph_from_json(json.loads(json.dumps(graph_to_json(original))))
        inputs = seeded(graph)
        for name, expected in run_reference(original, inputs).items():
            np.testing.assert_allclose(
                run_reference(copy, inputs)[name], expected, atol=0.05, rtol=0.02
            )
    assert to_text(graph_from_json(graph_to_json(graph))) == to_text(graph)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "int64", "bool", "complex64"])
def test_weights_survive_a_file_exactly(dtype, tmp_path):
    graph = graph_of(
        ("k = cast w", {"dtype": dtype}), weights={"w": {"shape": [2, 3], "dtype": dtype}}
    )
    save_json_graph(graph, tmp_path / "g.json")
    copy = load_json_graph(tmp_path / "g.json", {})
    np.testing.assert_array_equal(copy.weights["w"], graph.weights["w"], strict=True)
    assert copy.types == graph.types


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_any_encoding_and_any_order_of_ops(encoding, tmp_path):
    text = json.dumps(document("b = relu é:0", "é = relu x", outputs=["b"]), ensure_ascii=False)
    (tmp_path / "g.json").write_text(text, encoding=encoding)
    graph = load_json_graph(tmp_path / "g.json", {"x": (7,)})
    assert [node.name for node in graph.nodes] == ["é", "b"]
    assert graph.types["b"].shape == (7,)


def test_attributes_as_people_type_them():
    (node,) = graph_of(("y = nearest_interp x", {"scale": 2.0, "data_format": "nhwc"})).nodes
    assert node.attrs == {"scale": (2, 2), "data_format": "NHWC"}


def test_a_seeded_weight_does_not_depend_on_the_others():
    alone = graph_of("c = conv2d x w")
    among_others = graph_of("c = conv2d x w", weights={"v": [3], "w": [4, 4, 1, 1]})
    np.testing.assert_array_equal(alone.weights["w"], among_others.weights["w"])


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (document("a = relu b", "b = relu a"), "node 'a' is in a cycle"),
        (document("a = relu a"), "node 'a' is in a cycle"),
        (document("a = relu typo"), "node 'a' (relu): its input 'typo' is not defined"),
        (document("a = relu x", "b = relu a:1"), "node 'b' (relu): its input 'a:1'"),
        (document("a = add x v", weights={"v": [3]}), "node 'a' (add): the shapes"),
        (document(("a = scale x", {"bias": "much"})), "node 'a' (scale): attribute 'bias'"),
        (document(("a = scale x", [1])), "node 'a', attrs"),
        (document("a = relu x", "a = relu x"), "'a' is used twice"),
        (document("a = relu x", "a:0 = relu x"), "reads as a result of 'a'"),
        (document("a = relu x", outputs=["z"]), "output 'z' is not defined"),
        (document("a = aten x"), "node 'a': a file may not call ATen"),
        (document("a = relu x", inputs={"x": [-1]}), "input 'x', shape"),
        (document("a = relu x", inputs={"x": [10**6] * 2}), "over the limit"),
        (document("a = relu w", weights={"w": [10**6] * 2}), "weights exceed"),
        (document("a = relu w", weights={"w": {"shape": [2], "values": [1]}}), "weight 'w'"),
        ({**document("a = relu x"), "version": 2}, "version 2, not 1; upgrade"),
        ({**document("a = relu x"), "version": "1"}, 'not 1; write "version": 1'),
        (document("a = relu w", weights={"w": {"shape": [2], "values": [1, None]}}), "is null"),
        (document("a = mul x x"), "use one such as: multiclass_nms, multiply"),
        ({"version": 1, "nodes": {}}, "it has no ops"),
        ({"ops": []}, "outputs: Field required"),
        ([], "a JSON graph is an object"),
    ],
)
def test_a_bad_graph_is_refused_by_name(data, message):
    with pytest.raises(PerfkitError) as refusal:
        graph_from_json(data)
    assert message in str(refusal.value)


@pytest.mark.parametrize("text", ["", '{"inputs": {"x"', "[" * 100_000])
def test_a_broken_file_is_refused(text, tmp_path):
    (tmp_path / "g.json").write_text(text)
    with pytest.raises(PerfkitError, match="not valid JSON"):
        load_json_graph(tmp_path / "g.json", {})


def test_a_repeated_key_is_not_settled_in_silence(tmp_path):
    text = json.dumps(document("a = relu x")).replace('"op":', '"op": "tanh", "op":')
    (tmp_path / "g.json").write_text(text)
    with pytest.raises(PerfkitError, match="named 'a' has the key 'op' twice"):
        load_json_graph(tmp_path / "g.json", {})


def test_a_graph_too_large_to_read_back_is_not_written(tmp_path, monkeypatch):
    monkeypatch.setattr("perfkit.lab.importers.json_graph_writer.MAX_FILE_BYTES", 100)
    with pytest.raises(PerfkitError, match="too large to read back"):
        save_json_graph(graph_of("c = conv2d x w"), tmp_path / "g.json")
    assert not list(tmp_path.iterdir())


JUNK = st.recursive(
    st.none() | st.booleans() | st.integers(-3, 9) | st.floats() | st.sampled_from(["", "x", "c"]),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.just("shape"), inner),
    max_leaves=5,
)


@given(JUNK)
def test_junk_anywhere_is_read_or_refused_but_never_crashes(junk):
    def damaged(value):
        yield junk
        keys = (
            range(len(value))
            if isinstance(value, list)
            else value
            if isinstance(value, dict)
            else ()
        )
        for key in keys:
            for part in damaged(value[key]):
                copy = value.copy()
                copy[key] = part
                yield copy

    weights = {"w": {"shape": [1, 4, 1, 1], "dtype": "float32", "values": [1, 2, 3, 4]}}
    attrs = {"padding": [1, 1], "activation": ["clip", {"min": 0}]}
    for data in damaged(document(("c = conv2d x w", attrs), weights=weights)):
        try:
            assert graph_from_json(data).outputs
        except PerfkitError as refusal:
            assert "\n" not in str(refusal)
