"""Measures placements of one model on its sample inputs, with one engine on this CPU."""

import statistics
import time
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from perfkit.lab.engines import Engine, Program
from perfkit.lab.ir.graph import Array, Graph, Precision
from perfkit.lab.models.model import Model
from perfkit.lab.passes.conversions import CONVERSION_OPS
from perfkit.lab.passes.pinning import origins
from perfkit.lab.passes.pipeline import apply_variant
from perfkit.lab.passes.placement_file import Placement
from perfkit.lab.passes.variant import BF16, FP32, Rule, Variant
from perfkit.lab.study.accuracy import Reference
from perfkit.lab.study.tuning.costs import ALL_FP32, Choice, ConversionCost, PlacementCosts
from perfkit.shipped.timing import interleaved_seconds

_PROFILE_SECONDS, _TIMING_SECONDS = 6.0, 15.0
# An engine may time its nodes in whole microseconds, and so give 0 for a tiny model.
_LEAST_SECONDS = 1e-6
_FEWEST_PROFILES, _MOST_PROFILES, _RUNS_A_PROFILE = 2, 12, 3


class ModelMeasurer:
    """This measures a choice of fused nodes, built just as its placement file will be."""

    def __init__(self, samples: Sequence[Model], engine: Engine, threads: int) -> None:
        self._engine, self._threads = engine, threads
        self._samples, self._original = samples, samples[0].graph
        self._references = [Reference(sample) for sample in samples]
        self._fused = apply_variant(self._original, FP32)
        self._origins = origins(self._fused, self._original)
        self._widest = Placement("", dict.fromkeys(self._original.node_names, "bf16"))
        # Without bf16 kernels, neither a choice's time nor its error here would be its real one.
        self._placeable = self.bf16 = ALL_FP32
        if engine.has_bf16:
            self._placeable = self._choice_of(Variant(placement=self._widest))
            self.bf16 = self._choice_of(BF16)

    def precisions(self, choice: Choice) -> dict[str, Precision]:
        in_bf16 = {part for name in choice for part in self._origins[name]}
        return {n.name: "bf16" if n.name in in_bf16 else "fp32" for n in self._original.nodes}

    def graph(self, choice: Choice) -> Graph:
        return apply_variant(self._original, self._variant(choice))

    def program(self, choice: Choice) -> Program:
        return self._build(self._variant(choice))

    def errors(self, choice: Choice, samples: Sequence[int]) -> Array:
        program = self.program(choice)
        return np.array(
            [self._references[sample].accuracy_of(program).errors for sample in samples]
        )

    def time_side_by_side(self, choices: Sequence[Choice], sample: int) -> list[list[float]]:
        inputs = self._samples[sample].inputs
        calls = [self.program(choice).bind(inputs) for choice in choices]
        return interleaved_seconds(calls, _TIMING_SECONDS / len(calls))

    def clock(self) -> float:
        return time.monotonic()

    def costs(self) -> PlacementCosts:
        # Without squash each node converts all that it reads and gives, which prices every value.
        unsquashed = Variant(off=frozenset({Rule.SQUASH}), placement=self._widest)
        programs = [
            self._build(each) for each in (FP32, self._variant(self._placeable), unsquashed)
        ]
        fp32, bf16, converting = self._profiles(programs)
        nodes = [node.name for node in self._fused.nodes if node.name in self._placeable]
        savings = {name: fp32[name] - bf16.get(name, 0.0) for name in nodes}
        total = max(sum(fp32.values()), _LEAST_SECONDS)
        return PlacementCosts(total, savings, self._conversions(programs[-1].graph, converting))

    def _conversions(self, wrapped: Graph, seconds: dict[str, float]) -> list[ConversionCost]:
        prices: dict[tuple[str, str], list[float]] = defaultdict(list)
        for node in wrapped.nodes:
            if node.op in CONVERSION_OPS:
                (in_fp32,) = node.inputs if node.op == "quantize" else node.outputs
                prices[node.op, in_fp32].append(seconds[node.name])
        graph, conversions = self._fused, []
        for value in dict.fromkeys(value for _, value in prices):
            readers = [self._if_placeable(node.name) for node in graph.consumers(value)]
            readers += [None] * graph.is_output(value)
            source = graph.producers.get(value)
            producer = self._if_placeable(source.name) if source else None
            costs = (statistics.mean(prices.get((op, value), [0.0])) for op in CONVERSION_OPS)
            conversions.append(ConversionCost(producer, frozenset(readers), *costs))
        return conversions

    def _variant(self, choice: Choice) -> Variant:
        return Variant(placement=Placement("the placement", self.precisions(choice)))

    def _build(self, variant: Variant) -> Program:
        return self._engine.build(self._samples[0], variant, self._threads)

    def _if_placeable(self, name: str) -> str | None:
        return name if name in self._placeable else None

    def _profiles(self, programs: list[Program]) -> list[dict[str, float]]:
        """Return each node's median seconds. The programs take turns, so a slow spell hits all."""
        graphs = [program.graph for program in programs]
        runs: list[list[list[list[float]]]] = [[] for _ in graphs]
        end = self.clock() + _PROFILE_SECONDS
        for done in range(_MOST_PROFILES):
            if done >= _FEWEST_PROFILES and self.clock() > end:
                break
            for program, own in zip(programs, runs, strict=True):
                own.append(program.time_nodes(self._samples[0].inputs, _RUNS_A_PROFILE))
        return [
            dict(zip((n.name for n in graph.nodes), np.median(own, (0, 2)).tolist(), strict=True))
            for graph, own in zip(graphs, runs, strict=True)
        ]

    def _choice_of(self, variant: Variant) -> Choice:
        nodes = apply_variant(self._original, variant).nodes
        in_bf16 = {node.name for node in nodes if node.precision == "bf16" and node.op != "reorder"}
        return frozenset(in_bf16 & self._fused.node_names)
