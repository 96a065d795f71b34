"""A graph that is lowered once to torch calls and compiled loops, and then run many times."""

import threading
import time
import traceback
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from perfkit.cpu import Bf16Path
from perfkit.lab.ir.graph import Array, Graph, Node
from perfkit.lab.runtime import onednn
from perfkit.lab.runtime.codegen import FILE_NAME, GeneratedFunction
from perfkit.lab.runtime.lowering import lower
from perfkit.lab.runtime.reference import KERNEL_ERRORS, reporting_failure_of
from perfkit.lab.runtime.tensors import to_array, to_tensor
from perfkit.lab.runtime.tuned_kernel import KernelChoice, choose_kernel


class Executable:
    def __init__(
        self,
        graph: Graph,
        *,
        bf16_path: Bf16Path | None = None,
        choose: KernelChoice = choose_kernel,
    ) -> None:
        self.graph = graph
        self._lowered = lower(graph, bf16_path or onednn.bf16_path(), choose)
        self.steps = self._lowered.steps
        self._generated = GeneratedFunction(graph, self._lowered, probed=False)
        self._running = threading.RLock()  # Every run uses the same buffers.
        self._loaded: Sequence[Tensor] | None = None

    @property
    def source(self) -> str:
        return self._generated.source

    @property
    def kernels(self) -> dict[str, str]:
        """Return the name of the kernel that runs each node."""
        return {step.node.name: step.kernel.name for step in self._lowered.steps}

    def bind(self, inputs: Mapping[str, Array]) -> Callable[[], tuple[Tensor, ...]]:
        """Return a call that runs one inference on these inputs and nothing else, for timing.

        The inputs are read at the first call. The results last until the program's next run.
        """
        tensors = self._tensors(inputs)
        return lambda: self._execute(self._generated, tensors)

    def run(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        """Return the outputs by name, as arrays that the caller owns."""
        with self._running:
            results = zip(self.graph.outputs, self.bind(inputs)(), strict=True)
            return {name: to_array(result).copy() for name, result in results}

    def watch(self, inputs: Mapping[str, Array], see: Callable[[Node, str, Array], None]) -> None:
        """Run once, and show `see` each node with the name and contents of each of its results."""

        def probe(index: int, *results: Tensor) -> None:
            node = self.graph.nodes[index]
            for name, result in zip(node.outputs, results, strict=True):
                see(node, name, to_array(result.clone()))

        self.probe(inputs, probe)

    def probe(self, inputs: Mapping[str, Array], after: Callable[..., object]) -> None:
        """Run once, and call `after` with each node's index and results."""
        self._execute(self._probed, self._tensors(inputs), after)

    def time_nodes(self, inputs: Mapping[str, Array], runs: int) -> list[list[float]]:
        """Return each node's seconds in each of `runs` whole inferences, in the graph's order."""
        clock: list[float] = []
        arguments = self._tensors(inputs), lambda *_: clock.append(time.perf_counter())
        seconds: list[list[float]] = [[] for _ in self.graph.nodes]
        self._execute(self._probed, *arguments)  # The first run touches the buffers' pages.
        for _ in range(runs):
            clock[:] = [time.perf_counter()]
            self._execute(self._probed, *arguments)
            for index, samples in enumerate(seconds):
                samples.append(clock[index + 1] - clock[index])
        return seconds

    @cached_property
    def _probed(self) -> GeneratedFunction:
        return GeneratedFunction(self.graph, self._lowered, probed=True)

    def _tensors(self, inputs: Mapping[str, Array]) -> list[Tensor]:
        return [to_tensor(inputs[name], self.graph.types[name].dtype) for name in self.graph.inputs]

    def _execute(
        self, generated: GeneratedFunction, inputs: Sequence[Tensor], *probe: Any
    ) -> tuple[Tensor, ...]:
        with self._running, torch.inference_mode():
            self._load(inputs)
            try:
                return generated.function(*probe, *self._lowered.inputs)
            except KERNEL_ERRORS as error:
                frames = traceback.extract_tb(error.__traceback__)
                line = next(frame.lineno or 0 for frame in frames if frame.filename == FILE_NAME)
                step = min(generated.step_at(line), len(self.graph.nodes) - 1)
                with reporting_failure_of(self.graph.nodes[step]):
                    raise

    def _load(self, inputs: Sequence[Tensor]) -> None:
        if inputs is not self._loaded:
            self._loaded = None
            for buffer, given in zip(self._lowered.inputs, inputs, strict=True):
                buffer.copy_(given)
            self._loaded = inputs
