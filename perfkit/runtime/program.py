"""The tuned program: a graph lowered once, and then run as often as one likes."""

import time
import traceback
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from perfkit.cpu import Bf16Path
from perfkit.ir.graph import Array, Graph, Node
from perfkit.runtime import onednn
from perfkit.runtime.codegen import FILE_NAME, GeneratedFunction
from perfkit.runtime.lowering import lower
from perfkit.runtime.reference import KERNEL_ERRORS, blaming
from perfkit.runtime.tensors import to_array, to_tensor


class Program:
    def __init__(self, graph: Graph, *, bf16_path: Bf16Path | None = None) -> None:
        self.graph = graph
        self._lowered = lower(graph, bf16_path or onednn.bf16_path())
        self._generated = GeneratedFunction(graph, self._lowered, probed=False)

    @property
    def source(self) -> str:
        return self._generated.source

    @property
    def kernels(self) -> dict[str, str]:
        """The name of the kernel that runs each node."""
        return {step.node.name: step.kernel.name for step in self._lowered.steps}

    def bind(self, inputs: Mapping[str, Array]) -> Callable[[], tuple[Tensor, ...]]:
        """One inference on these inputs, with nothing else left to do: the thing to time."""
        tensors = self._tensors(inputs)
        return lambda: self._execute(self._generated, tensors)

    def run(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        """The outputs by name, as arrays of the caller's own."""
        results = zip(self.graph.outputs, self.bind(inputs)(), strict=True)
        return {name: to_array(result).copy() for name, result in results}

    def watch(self, inputs: Mapping[str, Array], see: Callable[[Node, str, Array], None]) -> None:
        """Run once, and show `see` each node with the name and contents of each of its results."""

        def probe(index: int, *results: Tensor) -> None:
            node = self.graph.nodes[index]
            for name, result in zip(node.outputs, results, strict=True):
                see(node, name, to_array(result))

        self._execute(self._probed, [probe, *self._tensors(inputs)])

    def time_nodes(self, inputs: Mapping[str, Array], runs: int) -> list[list[float]]:
        """For each node, in order, its seconds in each of `runs` whole inferences."""
        clock: list[float] = []
        arguments = [lambda *_: clock.append(time.perf_counter()), *self._tensors(inputs)]
        seconds: list[list[float]] = [[] for _ in self.graph.nodes]
        self._execute(self._probed, arguments)  # The first run builds oneDNN's primitives.
        for _ in range(runs):
            clock[:] = [time.perf_counter()]
            self._execute(self._probed, arguments)
            for index, samples in enumerate(seconds):
                samples.append(clock[index + 1] - clock[index])
        return seconds

    @cached_property
    def _probed(self) -> GeneratedFunction:
        return GeneratedFunction(self.graph, self._lowered, probed=True)

    def _tensors(self, inputs: Mapping[str, Array]) -> list[Tensor]:
        return [to_tensor(inputs[name], self.graph.types[name].dtype) for name in self.graph.inputs]

    def _execute(self, generated: GeneratedFunction, args: Sequence[Any]) -> tuple[Tensor, ...]:
        try:
            with torch.inference_mode():
                return generated.function(*args)
        except KERNEL_ERRORS as error:
            frames = traceback.extract_tb(error.__traceback__)
            line = next(frame.lineno or 0 for frame in frames if frame.filename == FILE_NAME)
            step = min(generated.step_at(line), len(self.graph.nodes) - 1)
            with blaming(self.graph.nodes[step]):
                raise
