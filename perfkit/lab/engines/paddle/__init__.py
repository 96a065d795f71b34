"""The graph as a Paddle program, placed by Paddle's own passes and run by Paddle Inference."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property

from perfkit.errors import PerfkitError
from perfkit.lab.engines import (
    Engine,
    Execution,
    InexpressibleVariant,
    Inputs,
    Program,
    slow_bf16_caveat,
)
from perfkit.lab.engines._external import ExternalProgram, exposing, exposing_nms
from perfkit.lab.engines.paddle.matching import MatchedProgram, match
from perfkit.lab.engines.paddle.predictor import (
    Predictor,
    PredictorSettings,
    paddle_model,
    squash_pass,
)
from perfkit.lab.ir.graph import Array, Graph, Node
from perfkit.lab.ir.text import to_text
from perfkit.lab.models.model import Model
from perfkit.lab.passes.pinning import origins
from perfkit.lab.passes.pipeline import place
from perfkit.lab.passes.rewrite import Rewrite, apply_rewrite
from perfkit.lab.passes.variant import Rule, Variant
from perfkit.shipped.engines import paddle as shipped


class PaddleProgram(ExternalProgram):
    def __init__(
        self, model: Model, variant: Variant, asked: Graph, settings: PredictorSettings
    ) -> None:
        super().__init__(model, variant)
        self.source, self._asked, self._settings = exposing_nms(asked), asked, settings
        self._written = paddle_model(self.source)
        self._predictor = Predictor(self._written, settings)

    @cached_property
    def graph(self) -> Graph:  # type: ignore[override]
        return self._matched.graph

    @property
    def executions(self) -> Mapping[str, Execution]:
        return self._matched.executions

    @property
    def text(self) -> str:
        return to_text(self.graph_as_run)

    def counterpart(self, node: Node, value: str) -> str | None:
        return self._matched.counterparts.get(value)

    def bind(self, inputs: Inputs) -> Callable[[], object]:
        return self._predictor.bind(inputs)

    def watch(self, inputs: Inputs, see: Callable[[Node, str, Array], None]) -> None:
        """It builds a predictor that fetches each result, since a hook sees oneDNN's layouts."""
        counterparts = self._matched.counterparts
        everything = paddle_model(exposing(self.source, counterparts.values()))
        seen = Predictor(everything, self._settings).values(inputs)
        for node in self.graph.nodes:
            for value in node.outputs:
                if counterparts.get(value) in seen:
                    see(node, value, seen[counterparts[value]])

    def time_nodes(self, inputs: Inputs, runs: int) -> list[list[float]]:
        return self._profiled.time_ops(inputs, runs)

    def _values(self, inputs: Inputs) -> dict[str, Array]:
        return self._predictor.values(inputs)

    @cached_property
    def _matched(self) -> MatchedProgram:
        if self._asked.nodes and not self._predictor.program.inputs:
            raise PerfkitError(
                f"cannot read which ops Paddle {ENGINE.version} runs; use a release up to 3.3"
            )
        return match(self._predictor.program, self._written, self._asked)

    @cached_property
    def _profiled(self) -> Predictor:
        return Predictor(self._written, self._settings)


class PaddleEngine(Engine):
    name = "paddle"

    @property
    def version(self) -> str:
        return shipped.ENGINE.version

    @property
    def has_bf16(self) -> bool:
        return not shipped.ENGINE.lacks_bf16

    @property
    def bf16_caveat(self) -> str | None:
        if not self.has_bf16:
            return "Paddle has no bf16 on this CPU, since it needs AVX-512, and runs fp32 instead"
        return slow_bf16_caveat("Paddle")

    def means(self, variant: Variant) -> list[str]:
        if variant.placement or variant.wide:
            raise InexpressibleVariant(
                "Paddle's own passes place its nodes, so it cannot run bf16-wide or a placement; "
                "use the onednn or the openvino engine"
            )
        if others := [
            rule for rule in Rule if rule in variant.off - {Rule.SCALE_SKIP, Rule.SQUASH}
        ]:
            raise InexpressibleVariant(
                f"Paddle has no means to turn {', '.join(others)} off; use the onednn engine"
            )
        means = {
            Rule.SCALE_SKIP: "each scale is written with bias_after_scale false",
            Rule.SQUASH: f"{squash_pass()} is deleted",
        }
        return [text for rule, text in means.items() if not variant.has(rule)]

    def build(
        self,
        model: Model,
        variant: Variant,
        threads: int,
        *,
        fuse: bool = True,
        rewrite: Rewrite | None = None,
    ) -> Program:
        self.means(variant)
        if not fuse:
            raise InexpressibleVariant("Paddle's own passes do its fusing; leave out --no-fuse")
        asked = _with_expected_precisions(model.graph, variant)
        if rewrite:
            asked = apply_rewrite(asked, rewrite)
        if not variant.has(Rule.SCALE_SKIP):
            asked = apply_rewrite(asked, _with_bias_first)
        settings = PredictorSettings(
            threads, variant.bf16 and self.has_bf16, variant.has(Rule.SQUASH)
        )
        return PaddleProgram(model, variant, asked, settings)


def _with_expected_precisions(graph: Graph, variant: Variant) -> Graph:
    """Mark the unfused graph as perfkit's copy of Paddle's rules would."""
    placed = place(graph, variant, fuse=True, rewrite=None)
    parts = origins(placed, graph)
    marks = {name: node for node in placed.nodes for name in parts[node.name]}

    def marked(node: Node) -> Node:
        mark = marks.get(node.name, node)
        return replace(node, precision=mark.precision, rule=mark.rule, reason=mark.reason)

    return graph.with_nodes(list(map(marked, graph.nodes)))


def _with_bias_first(node: Node) -> Node:
    """Rewrite x * s + b as (x + b / s) * s, which escapes the scale skip."""
    if node.op != "scale" or not node.attrs["bias_after_scale"] or node.attrs["scale"] == 0:
        return node
    return node.with_attrs(bias=node.attrs["bias"] / node.attrs["scale"], bias_after_scale=False)


ENGINE = PaddleEngine()
