"""A small BERT-like encoder: 4 layers of width 256, with 4 heads, on 128 tokens."""

import numpy as np

from perfkit.errors import PerfkitError
from perfkit.lab.ir.builder import GraphBuilder
from perfkit.lab.ir.tensor_type import Shapes
from perfkit.lab.models.calibration import random_weight
from perfkit.lab.models.model import Model, with_seeded_inputs

INPUTS = {"tokens": (1, 128)}

LAYERS, WIDTH, HEADS, VOCABULARY = 4, 256, 4, 1000


def build(shapes: Shapes) -> Model:
    if len(shapes["tokens"]) != 2:
        raise PerfkitError("the shape of tokens needs two sizes, such as tokens=1x128")
    encoder = _Encoder()
    x = encoder.embed(encoder.graph.input("tokens", shapes["tokens"], "int64"))
    for layer in range(LAYERS):
        x = encoder.feed_forward(f"layer{layer}.mlp", encoder.attention(f"layer{layer}.attn", x))
    return with_seeded_inputs(encoder.graph.finish({"hidden": x}))


class _Encoder:
    def __init__(self) -> None:
        self.graph = GraphBuilder()
        self._rng = np.random.default_rng(3)

    def embed(self, tokens: str) -> str:
        words = self._random("embed.table", VOCABULARY, WIDTH)
        positions = self._random("embed.positions", self.graph.types[tokens].shape[1], WIDTH)
        return self._add_and_norm(
            "embed", self.graph.add("gather", "embed", words, tokens), positions
        )

    def attention(self, name: str, x: str) -> str:
        add = self.graph.add
        shape = self.graph.types[x].shape

        def heads(role: str, perm: tuple[int, ...]) -> str:
            y = self._linear(f"{name}.{role}", x, WIDTH)
            y = add("reshape", f"{name}.{role}.heads", y, shape=(*shape[:2], HEADS, -1))
            return add("transpose", f"{name}.{role}.transpose", y, perm=perm)

        query, key = heads("query", (0, 2, 1, 3)), heads("key", (0, 2, 3, 1))
        y = add("matmul", f"{name}.scores", query, key)
        y = add("scale", f"{name}.scale", y, scale=(WIDTH // HEADS) ** -0.5)
        y = add("softmax", f"{name}.softmax", y)
        y = add("matmul", f"{name}.context", y, heads("value", (0, 2, 1, 3)))
        y = add("transpose", f"{name}.context.transpose", y, perm=(0, 2, 1, 3))
        y = add("reshape", f"{name}.context.merge", y, shape=shape)
        return self._add_and_norm(name, self._linear(f"{name}.out", y, WIDTH), x)

    def feed_forward(self, name: str, x: str) -> str:
        y = self.graph.add("gelu", f"{name}.gelu", self._linear(f"{name}.up", x, 4 * WIDTH))
        return self._add_and_norm(name, self._linear(f"{name}.down", y, WIDTH), x)

    def _linear(self, name: str, x: str, width: int) -> str:
        weight = self._random(f"{name}.weight", width, self.graph.types[x].shape[-1])
        return self.graph.add("linear", name, x, weight, self._near(f"{name}.bias", 0, width))

    def _add_and_norm(self, name: str, x: str, other: str) -> str:
        total = self.graph.add("add", f"{name}.add", x, other)
        weight = self._near(f"{name}.norm.weight", 1, WIDTH)
        bias = self._near(f"{name}.norm.bias", 0, WIDTH)
        return self.graph.add("layer_norm", f"{name}.norm", total, weight, bias)

    def _random(self, name: str, *shape: int) -> str:
        return self.graph.weight(name, random_weight(shape, self._rng))

    def _near(self, name: str, centre: float, size: int) -> str:
        return self.graph.weight(name, centre + self._rng.uniform(-0.1, 0.1, size), "float32")
