"""Decides one node's precision by each rule, and gives the reason."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from perfkit.lab.ir.graph import Graph, Node, Precision
from perfkit.lab.ir.spec import spec_of
from perfkit.lab.passes.variant import BF16, Rule, Variant

SOFTMAX_SWISH_OPS = ("softmax", "swish", "softmax_grad", "swish_grad")


@dataclass(frozen=True)
class PrecisionDecision:
    """This holds a node's precision, the rule that chose it and the reason."""

    precision: Precision
    rule: str
    reason: str

    def applied_to(self, node: Node) -> Node:
        return replace(node, precision=self.precision, rule=self.rule, reason=self.reason)


Check = Callable[[Node, Graph, Variant], PrecisionDecision | None]


def data_inputs(node: Node) -> list[str]:
    spec = spec_of(node.op)
    return [value for position, value in enumerate(node.inputs) if spec.role(position) == "data"]


def without_bf16_kernel(node: Node, graph: Graph, variant: Variant) -> PrecisionDecision | None:
    spec = spec_of(node.op)
    if spec.bf16 != "never":
        return None
    target = f" ({node.attrs['target']})" if "target" in node.attrs else ""
    return PrecisionDecision("fp32", "allow-list", spec.why_fp32 + target)


def fp32_variant(node: Node, graph: Graph, variant: Variant) -> PrecisionDecision | None:
    return None if variant.bf16 else PrecisionDecision("fp32", "variant", "the variant is fp32")


def onednn_cast(node: Node, graph: Graph, variant: Variant) -> PrecisionDecision | None:
    if node.op != "cast":
        return None
    source, target = graph.types[node.inputs[0]].dtype, node.attrs["dtype"]
    if not variant.has(Rule.ONEDNN_CAST):
        return PrecisionDecision(
            "fp32", Rule.ONEDNN_CAST, "the rule is off, so every cast is generic"
        )
    if {source, target} != {"float32", "bfloat16"}:
        return PrecisionDecision(
            "fp32", Rule.ONEDNN_CAST, f"{source} to {target} takes the generic kernel"
        )
    return PrecisionDecision(
        "bf16", Rule.ONEDNN_CAST, f"{source} to {target} joins the bf16 region"
    )


def data_not_fp32(node: Node, graph: Graph, variant: Variant) -> PrecisionDecision | None:
    for value in data_inputs(node):
        if (dtype := graph.types[value].dtype) != "float32":
            return PrecisionDecision(
                "fp32", Rule.DATA_OPERANDS, f"its data is {dtype}, not float32"
            )
    return None


def softmax_swish_off(node: Node, graph: Graph, variant: Variant) -> PrecisionDecision | None:
    if node.op in SOFTMAX_SWISH_OPS and not variant.has(Rule.SOFTMAX_SWISH):
        return PrecisionDecision(
            "fp32", Rule.SOFTMAX_SWISH, "the rule is off, so it runs alone, in fp32"
        )
    return None


def not_listed(node: Node, graph: Graph, variant: Variant) -> PrecisionDecision | None:
    if spec_of(node.op).bf16 == "wide" and not variant.wide:
        return PrecisionDecision(
            "fp32", "allow-list", "it is not on the list; bf16-wide would place it"
        )
    return None


def scale_skip(node: Node, graph: Graph, variant: Variant) -> PrecisionDecision | None:
    if node.op != "scale":
        return None
    if not node.attrs["bias_after_scale"]:
        return PrecisionDecision(
            "bf16", Rule.SCALE_SKIP, "bias_after_scale is false, so it is not skipped"
        )
    if variant.has(Rule.SCALE_SKIP):
        return PrecisionDecision(
            "fp32", Rule.SCALE_SKIP, "a scale with bias_after_scale stays in fp32"
        )
    return PrecisionDecision(
        "bf16", Rule.SCALE_SKIP, "the rule is off, so it is placed like any op"
    )


def unknown_target(node: Node, graph: Graph, variant: Variant) -> PrecisionDecision | None:
    """Paddle reads a -1 as "not known yet", and leaves such an op alone."""
    for attr in {"reshape": ["shape"], "slice": ["starts", "ends"]}.get(node.op, []):
        if set(node.attrs[attr]) == {-1}:
            return PrecisionDecision("fp32", "allow-list", f"every entry of its {attr} is -1")
    return None


def data_operands(node: Node, graph: Graph, variant: Variant) -> PrecisionDecision | None:
    spec = spec_of(node.op)
    integers = (spec.operand_name(i) for i in range(len(node.inputs)) if spec.role(i) == "shape")
    operand = spec.integer_operand or next(integers, None)
    if operand is None:
        return None
    if variant.has(Rule.DATA_OPERANDS):
        return PrecisionDecision(
            "bf16", Rule.DATA_OPERANDS, f"only its data counts, not its {operand}"
        )
    return PrecisionDecision(
        "fp32", Rule.DATA_OPERANDS, f"the rule is off, so its integer {operand} counts"
    )


# In order of precedence: the first with an opinion decides.
CHECKS: tuple[Check, ...] = (
    without_bf16_kernel,
    fp32_variant,
    onednn_cast,
    data_not_fp32,
    softmax_swish_off,
    not_listed,
    scale_skip,
    unknown_target,
    data_operands,
)


def decide(node: Node, graph: Graph, variant: Variant) -> PrecisionDecision:
    for check in CHECKS:
        if decision := check(node, graph, variant):
            return decision
    if node.op in SOFTMAX_SWISH_OPS:
        return PrecisionDecision("bf16", Rule.SOFTMAX_SWISH, "it has a tuned bf16 kernel")
    if spec_of(node.op).bf16 == "wide":
        return PrecisionDecision("bf16", "wide", "it has a safe bf16 kernel")
    return PrecisionDecision("bf16", "allow-list", "it is on the list, and its data is float32")


def why_not_bf16(node: Node, graph: Graph) -> PrecisionDecision | None:
    """Return what keeps a node in fp32 even where a placement file asks for bf16."""
    for check in (without_bf16_kernel, onednn_cast, data_not_fp32):
        if decision := check(node, graph, BF16):
            return decision if decision.precision == "fp32" else None
    return None
