import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from perfkit.errors import PerfkitError
from perfkit.shipped import onnx_file
from perfkit.shipped.timing import p99
from tests.support.shipped_models import classifier, detector


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("onnx")


def test_the_outline_is_what_onnx_itself_reads(folder):
    path = detector(folder / "d.onnx", centres=1)
    outline, graph = onnx_file.read_outline(str(path)), onnx.load(path).graph
    assert {name: str(kind) for name, kind in outline.inputs.items()} == {
        "image": "float32[1,3,8,8]"
    }
    assert [(op.type, op.inputs, op.outputs) for op in outline.ops] == [
        (node.op_type, tuple(node.input), tuple(node.output)) for node in graph.node
    ]
    assert outline.ops[7].attrs == {"center_point_box": 1}


def test_external_data_is_listed_and_missed(folder):
    saving = {"save_as_external_data": True, "size_threshold": 0, "location": "weights"}
    path = classifier(folder / "e.onnx", **saving)
    assert onnx_file.read_outline(str(path)).files == [path, folder / "weights"]
    (folder / "weights").unlink()
    with pytest.raises(PerfkitError, match="lacks its external data; put weights beside it"):
        onnx_file.read_outline(str(path))


@given(st.lists(st.text(min_size=1, max_size=200), max_size=3, unique=True))
def test_outputs_are_added_under_any_name(names):
    content = onnx_file.with_outputs(onnx_file.smallest_model(), ["y", *names])
    outputs = [value.name for value in onnx.ModelProto.FromString(content).graph.output]
    assert outputs == ["y", *(name for name in names if name != "y")]


@given(st.integers(0, 1000), st.binary(max_size=4), st.booleans())
def test_a_damaged_file_is_read_or_refused_in_one_line(folder, place, noise, is_cut):
    content = detector(folder / "whole.onnx").read_bytes()
    damaged = content[:place] + noise + (b"" if is_cut else content[place + len(noise) :])
    (folder / "damaged.onnx").unlink(missing_ok=True)
    (folder / "damaged.onnx").write_bytes(damaged)
    try:
        assert onnx_file.read_outline(str(folder / "damaged.onnx")).files
    except PerfkitError as error:
        assert "; " in str(error)


@given(st.lists(st.floats(0, 1), min_size=1, max_size=500))
def test_at_most_one_call_in_a_hundred_is_slower_than_the_99th_percentile(seconds):
    assert sum(each > p99(seconds) for each in seconds) <= len(seconds) / 100
    assert sum(each >= p99(seconds) for each in seconds) > len(seconds) / 100
