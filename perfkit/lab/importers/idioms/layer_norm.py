"""Layer norm, as exporters spell it for opsets before 17."""

from dataclasses import replace

from perfkit.lab.importers.idioms.matching import IdiomMatcher, becomes
from perfkit.lab.ir.graph import Node


def layer_norm(node: Node, matcher: IdiomMatcher) -> Node | None:
    """Match `(x - mean(x)) / sqrt(mean((x - mean(x))²) + epsilon)`."""
    if node.op != "divide" or not (centred := _centred(node.inputs[0], matcher)):
        return None
    root = matcher.made_by(node.inputs[1], "sqrt")
    shifted = matcher.with_scalar(matcher.made_by(root.inputs[0], "add")) if root else None
    if shifted is None:
        return None
    (x, axis), (variance, epsilon) = centred, shifted
    averaged = _trailing_mean(variance, matcher)
    if averaged is None or averaged[1] != axis or not epsilon >= 0:
        return None
    square = matcher.made_by(averaged[0], "multiply")
    if square is None or any(_centred(side, matcher) != centred for side in square.inputs):
        return None
    return becomes(node, "layer_norm", x, axis=axis, epsilon=epsilon)


def layer_norm_affine(node: Node, matcher: IdiomMatcher) -> Node | None:
    """Fold into a layer norm the weight that multiplies it, and then the bias after that."""
    operands_so_far = {"multiply": 1, "add": 2}.get(node.op)
    graph = matcher.graph
    for value, constant in (node.inputs, node.inputs[::-1]) if operands_so_far else ():
        norm = matcher.made_by(value, "layer_norm")
        if norm and len(norm.inputs) == operands_so_far and matcher.is_private(value):
            normalized = graph.types[value].shape[norm.attrs["axis"] :]
            if constant in graph.weights and graph.types[constant].shape == normalized:
                return replace(norm, inputs=(*norm.inputs, constant), outputs=node.outputs)
    return None


def _centred(value: str, matcher: IdiomMatcher) -> tuple[str, int] | None:
    """Return x and the axis, if `value` is x minus its trailing mean."""
    difference = matcher.made_by(value, "subtract")
    mean = _trailing_mean(difference.inputs[1], matcher) if difference else None
    return mean if difference and mean and mean[0] == difference.inputs[0] else None


def _trailing_mean(value: str, matcher: IdiomMatcher) -> tuple[str, int] | None:
    """Return x and the axis, if `value` is x's mean over that axis and all after it."""
    mean = matcher.made_by(value, "reduce_mean")
    if mean is None or not mean.attrs["keepdims"]:
        return None
    rank = matcher.graph.types[value].rank
    axes = sorted(axis % rank - rank for axis in mean.attrs["axes"])
    return (mean.inputs[0], axes[0]) if axes == list(range(-len(axes), 0)) else None
