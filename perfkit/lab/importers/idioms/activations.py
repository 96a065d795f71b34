"""Hard-swish, swish and gelu: each is x, times a gate computed from x, times a constant."""

import math

from perfkit.lab.importers.idioms.matching import IdiomMatcher, becomes, is_close
from perfkit.lab.ir.graph import Node


def gated_activation(node: Node, matcher: IdiomMatcher) -> Node | None:
    if node.op not in ("multiply", "divide"):
        return None
    coefficient, factors = matcher.product(node.outputs[0])
    for x, gate in (factors, factors[::-1]) if len(factors) == 2 else ():
        if is_close(coefficient, 1 / 6) and _is_shifted_relu6(gate, x, matcher):
            return becomes(node, "hardswish", x)
        if is_close(coefficient, 1) and _is_hardsigmoid(gate, x, matcher):
            return becomes(node, "hardswish", x)
        if is_close(coefficient, 1) and (beta := _sigmoid_slope(gate, x, matcher)):
            return becomes(node, "swish", x, beta=beta)
        if is_close(coefficient, 0.5) and _is_erf_gate(gate, x, matcher):
            return becomes(node, "gelu", x)
        if is_close(coefficient, 0.5) and _is_tanh_gate(gate, x, matcher):
            return becomes(node, "gelu", x, approximate=True)
    return None


def _is_shifted_relu6(gate: str, x: str, matcher: IdiomMatcher) -> bool:
    clip = matcher.made_by(gate, "clip")
    if clip is None or (clip.attrs["min"], clip.attrs["max"]) != (0, 6):
        return False
    return matcher.addend(clip.inputs[0], 3) == x


def _is_hardsigmoid(gate: str, x: str, matcher: IdiomMatcher) -> bool:
    node = matcher.made_by(gate, "hardsigmoid")
    if node is None or node.inputs != (x,):
        return False
    return is_close(node.attrs["slope"], 1 / 6) and is_close(node.attrs["offset"], 0.5)


def _sigmoid_slope(gate: str, x: str, matcher: IdiomMatcher) -> float | None:
    sigmoid = matcher.made_by(gate, "sigmoid")
    return matcher.coefficient(sigmoid.inputs[0], x) if sigmoid else None


def _is_erf_gate(gate: str, x: str, matcher: IdiomMatcher) -> bool:
    """Match `1 + erf(x / √2)`."""
    erf = matcher.made_by(matcher.addend(gate, 1), "erf")
    return erf is not None and is_close(matcher.coefficient(erf.inputs[0], x), math.sqrt(0.5))


def _is_tanh_gate(gate: str, x: str, matcher: IdiomMatcher) -> bool:
    """Match `1 + tanh(√(2/π) · (x + 0.044715 x³))`."""
    tanh = matcher.made_by(matcher.addend(gate, 1), "tanh")
    coefficient, factors = matcher.product(tanh.inputs[0]) if tanh else (0, [])
    total = matcher.made_by(factors[0], "add") if len(factors) == 1 else None
    if total is None or x not in total.inputs or not is_close(coefficient, math.sqrt(2 / math.pi)):
        return False
    coefficient, factors = matcher.product(total.inputs[1 - total.inputs.index(x)])
    power = matcher.made_by(factors[0], "pow") if len(factors) == 1 else None
    is_power = power is not None and power.inputs[0] == x and matcher.scalar(power.inputs[1]) == 3
    return is_close(coefficient, 0.044715) and (is_power or factors == [x, x, x])
