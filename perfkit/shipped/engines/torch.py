"""A torch module, called as its function returns it. bf16 is autocast."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from typing import Any

import torch

from perfkit.errors import PerfkitError
from perfkit.shipped import onednn_log
from perfkit.shipped.arrays import Array, Arrays, InputType, Shapes
from perfkit.shipped.engines import Engine, Kernel, Session, Settings, precision_of
from perfkit.shipped.libraries import calling
from perfkit.shipped.outline import Outline
from perfkit.shipped.torch_modules.examples import Examples
from perfkit.shipped.torch_modules.nesting import named_outputs, to_array
from perfkit.shipped.torch_modules.user_code import call_factory, user_code

_RUN = "perfkit.inference"
_REMEDY = "check that the module runs on these inputs"
_CONVERTING_OPS = ("aten::to", "aten::_to_copy")
_COMPILED_LOOP = re.compile(r"(graph_\d+_)?cpp_")
_IDLE_OPS = re.compile(
    r"aten::(empty.*|as_strided_?|resize_|resolve_conj|contiguous|copy_|clone|fill_|zero_|to|t"
    r"|transpose|expand|view|_unsafe_view|reshape|select|narrow|(un)?squeeze|_nnpack_available)"
)


class TorchSession(Session):
    def __init__(self, spec: str, settings: Settings) -> None:
        self._spec, self._settings = spec, settings
        torch.set_num_threads(settings.threads)
        with user_code(spec):
            module, given = call_factory(spec)
            self._examples = Examples(module, given, {})
        self._module: Callable[..., Any] = module.eval()

    def bind(self, inputs: Arrays) -> Callable[[], object]:
        return self._bound(self._module, inputs)

    def run(self, inputs: Arrays) -> dict[str, Array]:
        with user_code(self._spec), calling("torch", "run the module", _REMEDY), self._stance():
            outputs = named_outputs(self.bind(inputs)())
        if not outputs:
            raise PerfkitError("the module returns no tensor; return its results from `forward`")
        return {name: to_array(tensor).copy() for name, tensor in outputs.items()}

    def kernels(self, inputs: Arrays, runs: int) -> list[Kernel]:
        return self._profile(self._module, inputs, runs)

    def _bound(self, module: Callable[..., Any], inputs: Arrays) -> Callable[[], object]:
        bound, is_bf16 = self._examples.arguments_from(inputs), self._settings.bf16
        args, keywords = bound.args, bound.kwargs

        def infer() -> object:
            # Even an autocast that is off would override one that the user's function turned on.
            with (
                torch.no_grad(),
                torch.autocast("cpu", torch.bfloat16) if is_bf16 else nullcontext(),
            ):
                return module(*args, **keywords)

        return infer

    @contextmanager
    def _stance(self) -> Iterator[None]:
        """The reference is eager, even where the module compiles itself, and without oneDNN."""
        with ExitStack() as stack:
            if not self._settings.optimized:
                stack.enter_context(torch.compiler.set_stance("force_eager"))
                stack.enter_context(torch.backends.mkldnn.flags(enabled=False))
            yield

    def _profile(self, module: Callable[..., Any], inputs: Arrays, runs: int) -> list[Kernel]:
        infer = self._bound(module, inputs)
        verbose = torch.backends.mkldnn.verbose(torch.backends.mkldnn.VERBOSE_ON)
        with user_code(self._spec), calling("torch", "profile the module", _REMEDY) as read:
            infer()
            read()
            with nullcontext() if onednn_log.is_on() else verbose:
                infer()
            convolutions = [p for p in onednn_log.primitives(read()) if "convolution" in p.kind]
            with torch.profiler.profile(record_shapes=True) as profiler:
                for _ in range(runs):
                    with torch.profiler.record_function(_RUN):
                        infer()
            calls = [list(_steps(event)) for event in profiler.events() if event.name == _RUN]
        mains = [_main_part(step) for step in calls[0]]
        # The profiler does not name oneDNN's kernels, and oneDNN's log does not name the ops.
        by_onednn = [main for main in mains if "mkldnn" in main.name and "conv" in main.name]
        primitives = dict(zip(map(id, by_onednn), convolutions, strict=False))
        primitives = primitives if len(by_onednn) == len(convolutions) else {}
        kernels, seen = [], Counter[str]()
        for index, (step, main) in enumerate(zip(calls[0], mains, strict=True)):
            op = (
                "compiled_loop"
                if _COMPILED_LOOP.match(step.name)
                else step.name.removeprefix("aten::")
            )
            times = [each[index].cpu_time_total / 1e6 for each in calls if len(each) == len(mains)]
            implementation = str(primitives.get(id(main), re.sub(r"^graph_\d+_", "", main.name)))
            precision = precision_of(*main.input_dtypes)
            converts = step.name in _CONVERTING_OPS and bool(precision and step.cpu_children)
            kernels.append(
                Kernel(f"{op}.{seen[op]}", op, implementation, precision, times, converts)
            )
            seen[op] += 1
        return kernels


def _steps(event: Any) -> Iterator[Any]:
    """Yield the ops that a call is made of. Autocast's conversions are steps of their own."""
    for child in event.cpu_children:
        is_autocast = any(inner.name == child.name for inner in child.cpu_children)
        is_op = "::" in child.name or _COMPILED_LOOP.match(child.name)
        if is_autocast or not is_op:
            yield from _steps(child)
        elif child.name not in _CONVERTING_OPS or child.cpu_children:
            yield child


def _main_part(event: Any) -> Any:
    """Follow an op down to the one that does its work, past those that only prepare memory."""
    working = [each for each in event.cpu_children if not _IDLE_OPS.fullmatch(each.name)]
    return _main_part(working[0]) if len(working) == 1 else event


class TorchEngine(Engine):
    name = "torch"
    formats = ("torch",)

    @property
    def version(self) -> str:
        return str(torch.__version__)

    @property
    def lacks_bf16(self) -> str | None:
        """Autocast works on any CPU, though it may fall back to very slow kernels."""
        return None

    def outline(self, spec: str, shapes: Shapes) -> Outline:
        try:
            with user_code(spec):
                tensors = Examples(*call_factory(spec), shapes).tensors
        except PerfkitError as error:
            raise PerfkitError(f"{spec}: {error}") from error
        examples = {name: to_array(tensor).copy() for name, tensor in tensors.items()}
        inputs = {name: InputType(each.shape, each.dtype.name) for name, each in examples.items()}
        return Outline(inputs, examples=examples)

    def load(self, spec: str, settings: Settings) -> Session:
        if settings.options and settings.optimized:
            raise PerfkitError("torch takes no --option; set it in the module's function instead")
        return TorchSession(spec, settings)


ENGINE = TorchEngine()
