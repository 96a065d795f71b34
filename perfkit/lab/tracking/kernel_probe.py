"""Lists the kernels that one call of a benchmark runs, with each engine's own tracer.

It runs in the benchmark's Python, which may be old, and imports no engine that the benchmark
does not. Each run of a kernel is `(engine, op, kernel, seconds)`.
"""

from __future__ import annotations

import ctypes
import importlib.util
import json
import os
import re
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    Runs = list[tuple[str, str, str, float]]

_ONEDNN_LINE = re.compile(
    r"^\w+_verbose,(?:[^,\n]*,){0,3}exec,\w+,(\w+),([^,\n]*),[^,\n]*,([^,\n]*),.*,([\d.e+-]+)$",
    re.MULTILINE,
)
_LOW_PRECISION = re.compile(r"\bsrc\w*?[_:](bf16|f16|u8|s8|f8\w+):")
# These ops of torch's only describe or allocate a tensor.
_BOOKKEEPING = re.compile(
    r"_?(empty\w*|new_empty\w*|\w*view\w*|\w*reshape\w*|as_strided_?|resize\w*|expand\w*|permute"
    r"|t|transpose_?|select|slice|narrow|(un)?squeeze_?|flatten|unflatten|alias|detach_?|item|size"
    r"|local_scalar_dense|resolve_\w+|result_type|lift_fresh|is_\w+|nnpack_available|set_|unbind"
    r"|split\w*|chunk|numpy_T|mT|to|contiguous|dropout|broadcast_tensors)"
)
_MOVES = ("copy_", "_to_copy", "clone", "fill_", "zero_", "zeros", "zeros_like")


class Probe:
    def __init__(self) -> None:
        os.environ["ONEDNN_VERBOSE"] = os.environ["DNNL_VERBOSE"] = "1"
        self.runs: Runs | None = None
        self.calls: list[tuple[Runs, list[int]]] = []
        """Each call's runs, with the times at which it started and ended."""
        self.sessions: list[Any] = []
        self.tracing = ExitStack()
        hooks = AfterImport(onnxruntime=self.watch_onnxruntime, openvino=self.watch_openvino)
        sys.meta_path.insert(0, hooks)

    def start(self) -> None:
        runs: Runs = []
        self.runs = runs
        self.tracing.enter_context(onednn_log(runs))
        self.calls.append((runs, [time.time_ns()]))
        if "torch" in sys.modules:
            self.tracing.enter_context(torch_profile(runs))
        if "paddle" in sys.modules:
            self.tracing.enter_context(paddle_profile(runs))

    def stop(self) -> bool:
        self.tracing.close()
        self.calls[-1][1].append(time.time_ns())
        runs, self.runs = self.runs, None
        return bool(runs or self.sessions)

    def report(self) -> list[Runs]:
        """A session of onnxruntime's gives its profile only once, at the end."""
        for when, run in onnxruntime_runs(self.sessions):
            for runs, (started, ended) in self.calls:
                runs += [run] * (started <= when <= ended)
        return [runs for runs, _ in self.calls]

    def read(self, output: str) -> Runs:
        return onednn_runs(output)

    def watch_onnxruntime(self, module: Any) -> None:
        """A session profiles only if it was told to when it was made."""
        create, sessions = module.InferenceSession.__init__, self.sessions

        def create_profiled(session: Any, model: Any, *args: Any, **options: Any) -> None:
            given = (
                args[0] if args else options.pop("sess_options", None)
            ) or module.SessionOptions()
            given.enable_profiling = True
            given.profile_file_prefix = os.path.join(tempfile.mkdtemp(), "profile")
            create(session, model, given, *args[1:], **options)
            sessions.append(session)

        module.InferenceSession.__init__ = create_profiled

    def watch_openvino(self, module: Any) -> None:
        """So does a model, and a request holds the counts only of its last run."""
        compile_model = module.Core.compile_model

        def compile_counted(
            core: Any, model: Any, device_name: Any = None, config: Any = None, **options: Any
        ) -> Any:
            config = {**(config or {}), "PERF_COUNT": "YES"}
            return compile_model(core, model, device_name, config, **options)

        def counted(method: Any) -> Any:
            def run(request: Any, *args: Any, **options: Any) -> Any:
                result = method(request, *args, **options)
                for node in request.profiling_info if self.runs is not None else ():
                    if self.runs is not None and node.status.name == "EXECUTED":
                        seconds = node.real_time.total_seconds()
                        self.runs.append(("OpenVINO", node.node_type, node.exec_type, seconds))
                return result

            return run

        module.Core.compile_model = compile_counted
        for name in ("infer", "wait"):
            setattr(module.InferRequest, name, counted(getattr(module.InferRequest, name)))


class AfterImport:
    """Calls a hook as soon as its module has been imported."""

    def __init__(self, **hooks: Callable[[Any], None]) -> None:
        self.hooks = hooks

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if not (hook := self.hooks.pop(name, None)):
            return None
        try:
            spec: Any = importlib.util.find_spec(name)
        finally:
            self.hooks[name] = hook
        if spec and spec.origin:
            execute = spec.loader.exec_module

            def execute_and_tell(module: Any) -> None:
                execute(module)
                hook(module)

            spec.loader.exec_module = execute_and_tell
        return spec


@contextmanager
def onednn_log(runs: Runs) -> Iterator[None]:
    """Every copy of oneDNN in the process prints its primitives to the standard output."""
    flush = ctypes.CDLL(None).fflush
    with tempfile.TemporaryFile() as log:
        flush(None)
        stdout = os.dup(1)
        os.dup2(log.fileno(), 1)
        try:
            yield
        finally:
            flush(None)
            os.dup2(stdout, 1)
            os.close(stdout)
        log.seek(0)
        printed = log.read()
    runs += onednn_runs(printed.decode(errors="replace"))
    # Another program may be waiting for the rest.
    with open(1, "wb", closefd=False) as stream:
        stream.write(re.sub(rb"(?m)^(onednn|dnnl|mkldnn)_verbose,.*\n", b"", printed))


def onednn_runs(log: str) -> Runs:
    runs = []
    for op, kernel, tensors, milliseconds in _ONEDNN_LINE.findall(log):
        low = _LOW_PRECISION.search(tensors)
        name = f"{kernel} in {low[1]}" if low and low[1] not in kernel else kernel
        runs.append(("oneDNN", op, name, float(milliseconds) / 1e3))
    return runs


@contextmanager
def torch_profile(runs: Runs) -> Iterator[None]:
    profiler = importlib.import_module("torch.profiler")
    with profiler.profile(activities=[profiler.ProfilerActivity.CPU]) as profile:
        yield
    for event in profile.events():
        if event.cpu_parent is None:
            runs += torch_kernels(event, None)


def torch_kernels(event: Any, op: str | None) -> Runs:
    """An op is what Python called. Its kernels are the innermost ops beneath it that compute."""
    space, _, name = event.name.rpartition("::")
    name = name if space == "aten" else event.name
    is_op = re.fullmatch(r"\w+", space) and not _BOOKKEEPING.fullmatch(name)
    op = op or (name.strip("_") if is_op else None)
    inner = [run for child in event.cpu_children for run in torch_kernels(child, op)]
    seconds = event.cpu_time_total / 1e6
    if name in _MOVES:
        return inner or [("torch", "copy" if name == "copy_" else "fill", name, seconds)]
    if not is_op or any(each[1] not in ("copy", "fill") for each in inner):
        return inner
    return [("torch", op or name, name, seconds - sum(each[3] for each in inner)), *inner]


@contextmanager
def paddle_profile(runs: Runs) -> Iterator[None]:
    profiler = importlib.import_module("paddle.profiler")
    profile = profiler.Profiler(
        targets=[profiler.ProfilerTarget.CPU], on_trace_ready=lambda _: None
    )
    profile.start()
    yield
    profile.stop()
    nodes = list(profile.profiler_result.get_data().values())
    while nodes:
        node = nodes.pop()
        if node.type.name != "Operator":
            nodes += node.children_node
            continue
        kernel = node.name.split()[0]
        op = kernel.rpartition(".")[2].replace("fused_", "").strip("_")
        runs.append(("Paddle", op, kernel, (node.end_ns - node.start_ns) / 1e9))


def onnxruntime_runs(sessions: list[Any]) -> Iterator[tuple[int, tuple[str, str, str, float]]]:
    for session in sessions:
        origin = session.get_profiling_start_time_ns()
        if not (path := session.end_profiling()):
            continue
        with open(path, "rb") as file:
            events = json.load(file)
        for event in events:
            if event["name"].endswith("_kernel_time"):
                op, provider = event["args"]["op_name"], event["args"]["provider"]
                kernel = f"{op} on {provider.replace('ExecutionProvider', '')}"
                yield origin + 1000 * event["ts"], ("onnxruntime", op, kernel, event["dur"] / 1e6)
