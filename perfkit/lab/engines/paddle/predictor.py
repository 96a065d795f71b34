"""Paddle Inference's predictor for one graph, set up alike on every release."""

import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np

from perfkit.errors import PerfkitError
from perfkit.lab.engines import Inputs
from perfkit.lab.engines.paddle.readback import OptimizedProgram, read_dump, read_old_ir
from perfkit.lab.exporters.paddle_model import PaddleModel, to_paddle
from perfkit.lab.ir.builder import GraphBuilder
from perfkit.lab.ir.graph import Array, Graph, Node
from perfkit.shipped.engines import Settings
from perfkit.shipped.engines.paddle import configure, fetched, has_new_ir, library
from perfkit.shipped.libraries import calling

# The last pass. Earlier dumps still list the conversions that nothing reads.
_LAST_PASS = "inplace_pass"
# From 3.0.0rc0 on, it makes ops that the bf16 passes then fail on.
_BREAKS_BF16 = "operator_reshape_onednn_fuse_pass"

# Its fused product reads the operand as if it were in plain order, which an image in oneDNN is not.
_IGNORES_LAYOUTS = "reshape_transpose_matmul_fuse_pass"


@dataclass(frozen=True)
class PredictorSettings:
    threads: int
    bf16: bool = False
    squash: bool = True


def squash_pass() -> str:
    return "cpu_bf16_quantize_squash_pass" if has_new_ir() else "cpu_quantize_squash_pass"


@cache
def runs_nearest_interp() -> bool:
    """Try `nearest_interp`, on which recent releases fail under oneDNN, even in fp32."""
    net = GraphBuilder()
    graph = net.finish([net.add("nearest_interp", "y", net.input("x", (1, 1, 2, 2)), scale=2)])
    library()
    try:
        Predictor(to_paddle(graph), PredictorSettings(1)).values({"x": np.zeros((1, 1, 2, 2))})
    except PerfkitError:
        return False
    return True


def paddle_model(graph: Graph) -> PaddleModel:
    library()
    upsamples = bool(graph.nodes_of("nearest_interp"))
    return to_paddle(graph, upsample_by_gathers=upsamples and not runs_nearest_interp())


def configuration(model: PaddleModel, settings: PredictorSettings) -> Any:
    config = library().inference.Config()
    config.set_model_buffer(
        model.program, len(model.program), model.parameters, len(model.parameters)
    )
    config.disable_glog_info()
    deleted = {_BREAKS_BF16} if settings.bf16 else set()
    deleted |= set() if settings.squash else {squash_pass()}
    deleted |= {_IGNORES_LAYOUTS} if _multiplies_a_reshaped_image(model.source.graph) else set()
    options = {"new_ir": str(has_new_ir())}
    configure(config, Settings(settings.threads, settings.bf16, True, frozenset(deleted), options))
    if has_new_ir():
        config.switch_ir_debug(True, [_LAST_PASS])
    return config


def _multiplies_a_reshaped_image(graph: Graph) -> bool:
    return any(
        product.op == "matmul"
        for reshape in graph.nodes_of("reshape")
        if graph.types[reshape.inputs[0]].rank >= 4
        for transpose in graph.consumers(reshape.outputs[0])
        if transpose.op == "transpose"
        for product in graph.consumers(transpose.outputs[0])
    )


class Predictor:
    def __init__(self, model: PaddleModel, settings: PredictorSettings) -> None:
        self._model, self._settings, self._graph = model, settings, model.source.graph
        self._loaded: Inputs | None = None
        with calling("Paddle", "build the model") as read:
            self._predictor = library().inference.create_predictor(configuration(model, settings))
            self._dump = read()

    @cached_property
    def program(self) -> OptimizedProgram:
        if has_new_ir():
            return read_dump(self._dump)
        with calling("Paddle", "build the model"):
            config = configuration(self._model, self._settings)
            analyzed = library().base.core.create_paddle_predictor(config)
            serialized = analyzed.program().serialize_to_string()
        types = {name: self._graph.types[value] for value, name in self._model.variables.items()}
        return read_old_ir(serialized, types)

    def bind(self, inputs: Inputs) -> Callable[[], object]:
        def infer() -> None:
            if self._loaded is inputs:
                self._predictor.run()
            else:
                self._load_and_run(inputs)

        return infer

    def values(self, inputs: Inputs) -> dict[str, Array]:
        """Run once, and give the fetched values, with NMS's rows padded as ours are."""
        self._load_and_run(inputs)
        graph, values = self._graph, {}
        with calling("Paddle", "give its outputs"):
            for value in self._model.fetched:
                values[value] = fetched(self._predictor, self._model.variables[value])
        for node in graph.nodes_of("multiclass_nms"):
            values.update(zip(node.outputs, _padded(node, values), strict=False))
        types = graph.types
        return {
            v: a.astype(types[v].array_dtype).reshape(types[v].shape) for v, a in values.items()
        }

    def time_ops(self, inputs: Inputs, runs: int) -> list[list[float]]:
        """Return each op's seconds in each run. The hook slows this predictor from then on."""
        ops = self.program.ops
        seconds = np.zeros((len(ops), runs))
        events, infer = self._events, self.bind(inputs)
        infer()
        positions = self._positions({(op, value) for op, value, _ in events})
        for run in range(runs):
            events.clear()
            last = time.perf_counter()
            infer()
            for op, value, moment in events:
                if (op, value) in positions:
                    seconds[positions[op, value], run] += moment - last
                last = moment
        return [samples.tolist() for samples in seconds]

    @cached_property
    def _events(self) -> list[tuple[str, str, float]]:
        """Paddle calls the hook after each op, once for each of its results."""
        events: list[tuple[str, str, float]] = []
        self._predictor.register_output_hook(
            lambda op, value, _: events.append((op, value, time.perf_counter()))
        )
        return events

    def _positions(self, events: set[tuple[str, str]]) -> dict[tuple[str, str], int]:
        """The old IR's hook names an op's results; the new one's gives `KERNEL:NUMBER`."""
        ops = self.program.ops
        if not has_new_ir():
            makers = {value: index for index, op in enumerate(ops) for value in op.outputs}
            return {event: makers[event[1]] for event in events if event[1] in makers}
        waiting = defaultdict(list)
        for index, op in enumerate(ops):
            waiting[op.kernel].append(index)
        found = {}
        for name in sorted({op for op, _ in events}, key=lambda op: int(op.rpartition(":")[2])):
            if indices := waiting[name.rpartition(":")[0]]:
                found[name] = indices.pop(0)
        return {event: found[event[0]] for event in events if event[0] in found}

    def _load_and_run(self, inputs: Inputs) -> None:
        self._loaded = None
        with calling("Paddle", "run the model"):
            wanted = self._predictor.get_input_names()
            for value in self._graph.inputs:
                if (name := self._model.variables[value]) in wanted:
                    array = np.asarray(inputs[value], self._graph.types[value].dtype, order="C")
                    self._predictor.get_input_handle(name).copy_from_cpu(array)
            self._predictor.run()
        self._loaded = inputs


def _padded(node: Node, values: dict[str, Array]) -> tuple[Array, Array]:
    """Paddle lists all images' boxes in one table, class by class. Ours are best first."""
    rows, counts = (values[value] for value in node.outputs[:2])
    padded = np.full((len(counts), node.attrs["keep"], 6), -1, np.float32)
    for image, end in enumerate(np.cumsum(counts)):
        if count := counts[image]:
            own = rows[end - count : end]
            # Paddle has no limit on the boxes that one class keeps.
            own = own[np.lexsort((-own[:, 1], own[:, 0]))]
            ranks = np.arange(count) - np.searchsorted(own[:, 0], own[:, 0])
            own = own[ranks < (node.attrs["per_class"] or count)]
            own = own[np.argsort(-own[:, 1], kind="stable")][: node.attrs["keep"]]
            padded[image, : len(own)] = own
    return padded, (padded[..., 0] >= 0).sum(axis=1)
