"""Arithmetic with one scalar is a `scale`, as in Paddle, so that the scale skip judges it."""

import math

from perfkit.lab.importers.idioms.matching import IdiomMatcher, becomes
from perfkit.lab.ir.graph import Node


def scale(node: Node, matcher: IdiomMatcher) -> Node | None:
    if node.op not in ("add", "subtract", "multiply", "divide"):
        return None
    operands = matcher.with_scalar(node)
    if operands is None or not math.isfinite(operands[1]):
        return None
    x, number = operands
    match node.op, node.inputs[0] == x:
        case "add", _:
            return becomes(node, "scale", x, bias=number)
        case "multiply", _:
            return becomes(node, "scale", x, scale=number)
        case "subtract", True:
            return becomes(node, "scale", x, bias=-number)
        case "subtract", False:
            return becomes(node, "scale", x, scale=-1, bias=number)
        case "divide", True if _has_exact_reciprocal(number):
            return becomes(node, "scale", x, scale=1 / number)
    return None


def _has_exact_reciprocal(number: float) -> bool:
    """With an inexact reciprocal, `floor(x / number)` could come out one short."""
    fraction, exponent = math.frexp(number)
    return abs(fraction) == 0.5 and abs(exponent) < 126
