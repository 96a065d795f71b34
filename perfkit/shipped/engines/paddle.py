"""A `.pdmodel` or `.json` on Paddle Inference, with oneDNN, and otherwise Paddle's own defaults."""

import ctypes
import re
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from perfkit.errors import PerfkitError
from perfkit.shipped import onednn_log, paddle_file
from perfkit.shipped.arrays import Array, Arrays, Shapes
from perfkit.shipped.engines import (
    ABLATE_REMEDY,
    RUN_REMEDY,
    Engine,
    Kernel,
    Session,
    Settings,
    precision_of,
    switch,
)
from perfkit.shipped.libraries import calling, import_extra
from perfkit.shipped.outline import Outline

_OPTIONS = ("new_ir", "onednn", "memory_optim")
# Without these, no program runs at all.
_NEEDED_PASSES = (
    "add_shadow_output_after_dead_parameter_pass",
    "replace_fetch_with_shadow_output_pass",
    "remove_shadow_feed_pass",
    "is_test_pass",
    "cpu_bfloat16_pass",
    "cpu_bfloat16_type_placement_pass",
    "cpu_special_ops_bf16_pass",
)


@cache
def library() -> ModuleType:
    paddle = import_extra("paddle", "paddle")
    # Its handlers would answer Ctrl-C and SIGTERM with a page of C++ frames.
    paddle.disable_signal_handler()
    return paddle


def has_new_ir() -> bool:
    return hasattr(library().inference.Config, "enable_new_ir")


def configure(config: Any, settings: Settings) -> Any:
    if unknown := settings.options.keys() - set(_OPTIONS):
        raise PerfkitError(
            f"paddle has no option {min(unknown)}; use one of: {', '.join(_OPTIONS)}"
        )
    new_ir, onednn, memory_optim = (switch("paddle", settings.options, name) for name in _OPTIONS)
    config.disable_gpu()
    config.set_cpu_math_library_num_threads(settings.threads)
    if not settings.optimized:
        config.switch_ir_optim(False)
    if settings.optimized and onednn is not False:
        config.enable_mkldnn()
    elif hasattr(config, "disable_mkldnn"):  # Paddle 3 turns oneDNN on by itself.
        config.disable_mkldnn()
    if settings.optimized and memory_optim:
        config.enable_memory_optim()
    if settings.optimized and new_ir:
        if not has_new_ir():
            raise PerfkitError("the option new_ir needs Paddle 3; leave it out, or upgrade Paddle")
        config.enable_new_ir()
        config.enable_new_executor()
        # At its default level, 3.0.0b2 silently runs no bf16 pass.
        config.set_optimization_level(3)
    if settings.bf16:
        config.enable_mkldnn_bfloat16()
    for name in sorted(settings.without_passes):
        config.delete_pass(name)
    return config


def fetched(predictor: Any, name: str) -> Array:
    array: Array = predictor.get_output_handle(name).copy_to_cpu()
    if array.dtype == np.uint16:  # That is how Paddle hands over bf16.
        return (array.astype(np.uint32) << 16).view(np.float32)
    return array


@dataclass
class _Step:
    """An op as Paddle's hook sees it."""

    label: str
    dtypes: list[str] = field(default_factory=list)
    log: str = ""
    seconds: float = 0.0


class PaddleSession(Session):
    def __init__(self, path: Path, settings: Settings) -> None:
        self._path, self._settings = path, settings
        self._predictor = self._create()
        self._loaded: Arrays | None = None

    def bind(self, inputs: Arrays) -> Callable[[], object]:
        def infer() -> None:
            if self._loaded is not inputs:
                self._feed(self._predictor, inputs)
                self._loaded = inputs
            self._predictor.run()

        return infer

    def run(self, inputs: Arrays) -> dict[str, Array]:
        with calling("Paddle", "run the model", RUN_REMEDY):
            self.bind(inputs)()
            return {n: fetched(self._predictor, n) for n in self._predictor.get_output_names()}

    def kernels(self, inputs: Arrays, runs: int) -> list[Kernel]:
        """A hook cannot be taken off again, so this uses a predictor of its own."""
        predictor = self._create()
        with calling("Paddle", "profile the model", ABLATE_REMEDY) as read:
            self._feed(predictor, inputs)
            predictor.run()
            trace = _tracer(predictor, paddle_file.read_outline(str(self._path)))
            with _onednn_logging():
                logged = trace(read)
            timed = [trace(str) for _ in range(runs)]
        kernels, seen = [], Counter[str]()
        for index, step in enumerate(logged):
            kernel = step.label.partition(":")[0]
            op = kernel.rpartition(".")[2].rstrip("_")
            main = next(iter(onednn_log.primitives(step.log)), None)
            kernels.append(
                Kernel(
                    name=f"{op}.{seen[op]}",
                    op=op,
                    implementation=str(main or kernel),
                    precision=precision_of(*([main.dtype] if main else step.dtypes)),
                    seconds=[steps[index].seconds for steps in timed if len(steps) == len(logged)],
                    converts=op in ("quantize", "dequantize", "requantize"),
                )
            )
            seen[op] += 1
        return kernels

    def _create(self) -> Any:
        inference, program = library().inference, self._path
        with (
            tempfile.TemporaryDirectory() as folder,
            calling("Paddle", "load the model", ABLATE_REMEDY),
        ):
            if self._settings.exposed:
                program = Path(folder, program.name)
                program.write_bytes(paddle_file.with_outputs(self._path, self._settings.exposed))
            config = inference.Config(str(program), str(self._path.with_suffix(".pdiparams")))
            config.disable_glog_info()
            return inference.create_predictor(configure(config, self._settings))

    @staticmethod
    def _feed(predictor: Any, inputs: Arrays) -> None:
        for name in predictor.get_input_names():
            predictor.get_input_handle(name).copy_from_cpu(inputs[name])


def _tracer(predictor: Any, outline: Outline) -> Callable[[Callable[[], str]], list[_Step]]:
    """Return a call that runs an inference. Its argument reads what is new in the log."""
    events: list[tuple[str, str, str, float, str]] = []
    reader: list[Callable[[], str]] = [str]
    makers = {value: op.name for op in outline.ops for value in op.outputs}

    def hook(label: str, value: str, tensor: Any) -> None:
        events.append((label, value, str(tensor.dtype), time.perf_counter(), reader[0]()))

    predictor.register_output_hook(hook)

    def trace(read: Callable[[], str]) -> list[_Step]:
        events.clear()
        reader[0] = read
        steps: list[_Step] = []
        last, previous = time.perf_counter(), None
        predictor.run()
        for label, value, dtype, moment, log in events:
            # The hook comes once for each result. Only the new IR numbers its ops, as `KERNEL:7`.
            op = label if ":" in label else (label, makers.get(value, value))
            if op != previous:
                steps.append(_Step(label, [], log, moment - last))
            steps[-1].dtypes.append(dtype)
            last, previous = moment, op
        return [step for step in steps if step.label not in ("feed", "fetch")]

    return trace


@contextmanager
def _onednn_logging() -> Iterator[None]:
    """Paddle has no switch for the log of the oneDNN that it ships, so that is asked directly."""
    found = sorted(Path(library().__path__[0], "libs").glob("libdnnl.so*"))
    if onednn_log.is_on() or not found:
        yield
        return
    onednn = ctypes.CDLL(str(found[0]))
    onednn.dnnl_set_verbose(1)
    try:
        yield
    finally:
        onednn.dnnl_set_verbose(0)


class PaddleEngine(Engine):
    name = "paddle"
    formats = ("paddle",)
    remedy = ABLATE_REMEDY
    list_ops = ("combine", "split", "split_with_num", "unbind", "unstack", "meshgrid")
    basic_passes = ("cpu_bfloat16_placement_pass", "onednn_placement_pass", "mkldnn_placement_pass")

    @property
    def version(self) -> str:
        return str(library().__version__)

    @property
    def lacks_bf16(self) -> str | None:
        """Paddle asks only the CPU, and would then fail under a cap on oneDNN."""
        if not library().base.core.supports_bfloat16():
            return "paddle has no bf16 on this CPU, since it needs AVX-512"
        return super().lacks_bf16

    def other_options(self, spec: str) -> list[dict[str, str]]:
        """Paddle 3 runs a `.pdmodel` through the old IR's passes, unless it is told otherwise."""
        return [{"new_ir": "true"}] if has_new_ir() and not paddle_file.is_json(Path(spec)) else []

    def outline(self, spec: str, shapes: Shapes) -> Outline:
        if not has_new_ir() and paddle_file.is_json(Path(spec)):
            raise PerfkitError(f"{spec} needs Paddle 3, and this is {self.version}; upgrade it")
        return paddle_file.read_outline(spec)

    def load(self, spec: str, settings: Settings) -> Session:
        return PaddleSession(Path(spec).expanduser(), settings)

    def passes(self, spec: str, settings: Settings) -> list[str]:
        """Only the log names the new IR's passes, and the user's model may crash half way."""
        inference, program = library().inference, paddle_file.smallest_program()
        with calling("Paddle", "list its passes") as read:
            config = inference.Config()
            config.set_model_buffer(program, len(program), b"", 0)
            if paddle_file.is_json(Path(spec)):
                config.enable_new_ir()
                config.enable_new_executor()
            inference.create_predictor(configure(config, settings))
            logged = re.findall(r"Running P?IR pass \[(\w+)\]", read())
        return [name for name in dict.fromkeys(logged) if name not in _NEEDED_PASSES]


ENGINE = PaddleEngine()
