"""Small graphs for tests: written in a line an op, or drawn at random."""

import numpy as np
from hypothesis import strategies as st

from perfkit.lab.engines._lowered import LoweredProgram
from perfkit.lab.importers.json_graph import graph_from_json
from perfkit.lab.ir.builder import GraphBuilder
from perfkit.lab.models.model import with_seeded_inputs
from perfkit.lab.passes.pipeline import apply_variant
from perfkit.lab.passes.variant import BF16_WIDE, FP32, Rule, Variant, parse_variant
from perfkit.lab.runtime.executable import Executable

IMAGE = [1, 4, 8, 8]


def document(*ops, inputs=None, weights=None, outputs=None):
    """Each op is ("name = op input input", attrs), or only the text. A list stands for a shape."""

    def typed(values):
        return {k: {"shape": v} if isinstance(v, list) else v for k, v in values.items()}

    listed = []
    for op in ops:
        text, attrs = (op, {}) if isinstance(op, str) else op
        name, _, kind, *operands = text.split()
        listed.append({"name": name, "op": kind, "inputs": operands, "attrs": attrs})
    return {
        "inputs": typed(inputs or {"x": IMAGE}),
        "weights": typed({"w": [4, 4, 1, 1]} if weights is None else weights),
        "ops": listed,
        "outputs": outputs or [listed[-1]["name"]],
    }


def graph_of(*ops, **parts):
    return graph_from_json(document(*ops, **parts))


def placed(graph, variant="bf16", **options):
    return apply_variant(graph, parse_variant(variant), **options)


def program_of(model, variant="bf16", *, rewrite=None, **options):
    """The compiled engine's program, with `options` for its executable."""
    executable = Executable(placed(model.graph, variant, rewrite=rewrite), **options)
    return LoweredProgram(model, parse_variant(variant), executable)


def sequence(graph):
    """The ops in order; Q and DQ are the conversions, and * marks bf16."""
    short = {"quantize": "Q", "dequantize": "DQ"}
    return " ".join(short.get(n.op, n.op + "*" * (n.precision == "bf16")) for n in graph.nodes)


def seeded(graph):
    return with_seeded_inputs(graph).inputs


def first_output(graph, variant, inputs, **options):
    return next(iter(Executable(placed(graph, variant), **options).run(inputs).values()))


variants = st.one_of(
    st.frozensets(st.sampled_from(Rule)).map(lambda off: Variant(off=off)),
    st.sampled_from([FP32, BF16_WIDE]),
)

_UNARY = [
    *((op, {}) for op in ["relu", "sigmoid", "tanh", "hardswish", "hardsigmoid", "swish", "gelu"]),
    ("swish", {"beta": 1.7}),
    ("gelu", {"approximate": True}),
    ("hardsigmoid", {"slope": 0.2}),
    ("leaky_relu", {"slope": 0.1}),
    ("clip", {"min": -0.5, "max": 1.0}),
    ("clip", {"min": 0.0}),
    ("softmax", {"axis": 1}),
    ("softmax", {"axis": -1}),
    ("scale", {"scale": 0.5, "bias": 0.3}),
    ("scale", {"scale": 1.5, "bias": -0.3, "bias_after_scale": False}),
    ("scale", {"scale": -0.7}),
    ("scale", {"bias": 0.3}),
    ("transpose", {"perm": [0, 3, 2, 1]}),
    ("layer_norm", {"axis": 1, "epsilon": 0.1}),
]
_KINDS = ["conv"] * 4 + ["unary"] * 4 + ["binary"] * 3
_KINDS += ["constant", "norm", "pool", "gate", "list", "reshape", "cast", "matmul"]


@st.composite
def random_graphs(draw):
    """Every value that an op may pick has the shape [2, 4, 4, 4], so any op can follow any."""
    shape, rng = (2, 4, 4, 4), np.random.default_rng(0)
    net = GraphBuilder()
    values = [net.input("x", shape), net.input("y", shape)]
    layout = {"data_format": draw(st.sampled_from(["NCHW", "NHWC"]))}

    def pick(options):
        return draw(st.sampled_from(options))

    def weight(*sizes, low=-0.5, high=0.5):
        return net.weight("w", rng.uniform(low, high, sizes), "float32")

    for index in range(draw(st.integers(2, 12))):
        name, x, other = f"n{index}", pick([values[-1]] * len(values) * 2 + values), pick(values)
        match pick(_KINDS):
            case "conv":
                size, padding = pick([(1, 0), (3, 1), (2, (0, 1, 1, 0))])
                groups = pick([1, 2, 4])
                operands = [weight(4, 4 // groups, size, size), weight(4)][: pick([1, 2])]
                y = net.add("conv2d", name, x, *operands, padding=padding, groups=groups, **layout)
            case "unary":
                op, attrs = pick(_UNARY)
                y = net.add(op, name, x, **attrs)
            case "binary":
                y = net.add(pick(["add", "add", "subtract", "multiply"]), name, x, other)
            case "constant":
                op = pick(["add", "subtract", "multiply", "divide"])
                operands = [x, weight(*pick([(), (4,), (4, 1, 1), shape]), low=0.5, high=1.5)]
                flip = op != "divide" and draw(st.booleans())
                y = net.add(op, name, *(operands[::-1] if flip else operands))
            case "norm":
                statistics = [weight(4, low=0.5, high=1.5) for _ in range(4)]
                y = net.add("batch_norm", name, x, *statistics, **layout)
            case "pool":
                op = pick(["max_pool2d", "avg_pool2d"])
                y = net.add(op, f"{name}.pool", x, kernel=2, **layout)
                y = net.add("nearest_interp", name, y, scale=2, **layout)
            case "gate":
                pooled = net.add("global_avg_pool2d", f"{name}.pool", other, **layout)
                y = net.add("multiply", name, pooled, x)
            case "list":
                attrs = {"sections": (1, 3), "axis": pick([1, 3])}
                first, second = net.add_node("split", f"{name}.split", [x], attrs).outputs
                y = net.add("concat", name, second, first, axis=attrs["axis"])
            case "reshape":
                y = net.add("reshape", f"{name}.flat", x, shape=pick([(-1,), (8, 16)]))
                y = net.add("reshape", name, y, shape=shape)
            case "cast":
                y = net.add("cast", f"{name}.to", x, dtype=pick(["bfloat16", "float64"]))
                y = net.add("cast", name, y, dtype="float32")
            case "matmul":
                y = net.add("matmul", name, x, weight(4, 4) if draw(st.booleans()) else other)
        values.append(y)
    return net.finish([values[-1], pick(values)])
