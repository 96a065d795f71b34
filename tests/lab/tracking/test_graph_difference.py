import pytest

import perfkit
from perfkit.lab.tracking.description import Description
from perfkit.lab.tracking.graph_difference import graph_difference
from perfkit.tracker.measuring.tasks import Pair
from tests.support import commands
from tests.support.projects import COUNTER_SUITE, Project, counting


def node(name, op, precision="bf16", seconds=1.0, values=(1.0, 2.0), **more):
    return dict(name=name, op=op, precision=precision, seconds=[seconds], values=values, **more)


def difference(before, after):
    return graph_difference(*(Description(version=1, nodes=each) for each in (before, after)))


def trunk(pace=1.0, values=(1.0, 2.0)):
    return [node(f"conv{index}", "conv2d", seconds=pace, values=values) for index in range(12)]


def test_the_changed_op_and_the_slow_op_are_told_apart_on_a_slower_machine():
    skipped = {"rule": "scale-skip", "reason": "it adds its bias last"}
    before = [
        *trunk(),
        node("dq", "dequantize", seconds=2.0),
        node("eps", "scale", "fp32", **skipped),
    ]
    after = [*trunk(1.5, (1.002, 2.0)), node("eps", "scale", seconds=1.5, values=(2.0, 3.0))]
    found = difference(
        [*before, node("nms", "nms", "fp32")], [*after, node("nms", "nms", "fp32", 60, (9.0, 9.0))]
    )
    assert [(each.node, each.rule) for each in found.precision_changes] == [("eps", "scale-skip")]
    assert [each.node for each in found.divergences] == ["eps"]
    assert (found.conversions_lost, found.conversions_gained) == (["dq"], [])
    assert [each.op for each in found.time_changes] == ["nms", "dequantize"]
    assert found.time_changes[0].after == pytest.approx(40)


def test_many_small_conversions_are_added_up():
    conversions = [node(f"q{index}", "quantize", seconds=0.02) for index in range(100)]
    found = difference(trunk(), trunk() + conversions)
    assert [(each.op, each.after) for each in found.time_changes] == [
        ("quantize", pytest.approx(2))
    ]
    assert found.divergences == []


def test_a_small_change_in_values_is_found_when_there_is_no_large_one():
    found = difference(trunk(), trunk()[:5] + trunk(values=(1.001, 2.0))[5:])
    assert [each.node for each in found.divergences] == ["conv5"]


def test_nan_is_a_divergence():
    found = difference([node("a", "log")], [node("a", "log", values=(float("nan"), 2.0))])
    assert [each.node for each in found.divergences] == ["a"]


@pytest.mark.parametrize("body", ["1 / 0", "{'version': 2}"])
def test_a_broken_hook_costs_only_the_graph(tmp_path, body):
    project = Project(
        tmp_path, COUNTER_SUITE + f"\n    def describe_benchmark(name): return {body}"
    )
    good, bad = project.commit(counting(1)), project.commit(counting(2))
    said = []
    found = perfkit.bisect(good, bad, config=project.config, no_build=True, progress=said.append)
    assert (found.culprit, found.why.graph) == (bad, None)
    assert said[-1].startswith("warning: describe_benchmark")


@pytest.mark.parametrize(
    ("was", "now", "is_listed"),
    [
        ([1.5e-4, 1.4e-4, 1.6e-4], [9e-4, 9.1e-4, 9.4e-4], True),
        ([2.43e-3, 2.5e-3, 2.6e-3], [1.33e-4] * 3, False),
        ([1.5e-4, 9e-4, 9e-4], [4e-4, 9e-4, 9e-4], False),
        ([9e-4] * 3, [1.33e-4] * 3, False),
    ],
    ids=["real", "longer than the model", "within its noise", "against the paired runs"],
)
def test_a_nodes_time_is_listed_only_if_the_paired_runs_bear_it_out(was, now, is_listed):
    sides = ([node("conv", "conv2d") | {"seconds": each}] for each in (was, now))
    before, after = (Description(version=1, nodes=each) for each in sides)
    assert bool(graph_difference(before, after, Pair(1.9e-3, 2.6e-3)).time_changes) == is_listed


def test_compare_gives_the_graphs_view_too(tmp_path):
    hook = """
    def describe_benchmark(name):
        precision = "bf16" if subject.count() > 1 else "fp32"
        return {"version": 1, "nodes": [{"name": "eps", "op": "scale", "precision": precision}]}
    """
    project = Project(tmp_path, COUNTER_SUITE + hook)
    ends = [project.commit(counting(each)) for each in (1, 2)]
    done = commands.perfkit("compare", *ends, "--no-build", cwd=tmp_path)
    assert "scale fp32 → bf16: eps" in done.stdout
