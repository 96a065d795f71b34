"""What loads a model as it is. An engine is a module of this package that has an `ENGINE`."""

import pkgutil
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib import import_module

from perfkit.cpu import this_cpu
from perfkit.errors import PerfkitError
from perfkit.shipped.arrays import Array, Arrays, Shapes
from perfkit.shipped.outline import Outline
from perfkit.shipped.sources import Format

ABLATE_REMEDY = "`perfkit ablate --passes` can find the pass at fault"
RUN_REMEDY = f"if the inputs and their shapes are right, {ABLATE_REMEDY}"
_PRECISIONS = {
    "bf16": r"bf16|bfloat16",
    "fp16": r"f16|float16|half",
    "int8": r"[usi][48]|q?u?int[48]|(un)?signed char",
    "fp32": r"f32|float(32)?",
    "fp64": r"f64|float64|double",
}


@dataclass(frozen=True)
class Settings:
    """`options` are the engine's own. `exposed` names values to return beside the outputs."""

    threads: int = 1
    bf16: bool = False
    optimized: bool = True
    without_passes: frozenset[str] = frozenset()
    options: Mapping[str, str] = field(default_factory=dict)
    exposed: tuple[str, ...] = ()


@dataclass(frozen=True)
class Kernel:
    """One step of an inference. `precision` is None where it works on no real numbers."""

    name: str
    op: str
    implementation: str
    precision: str | None
    seconds: Sequence[float]
    """Its time in each of the profiled runs, or their mean."""
    converts: bool = False
    """Whether it only converts from one precision to another."""


class Session(ABC):
    """A session is a model that an engine has loaded."""

    @abstractmethod
    def bind(self, inputs: Arrays) -> Callable[[], object]:
        """Return a call that runs one inference on these inputs and nothing else, for timing."""

    @abstractmethod
    def run(self, inputs: Arrays) -> dict[str, Array]:
        """Return the outputs and then the exposed values by name, as arrays of the caller's."""

    @abstractmethod
    def kernels(self, inputs: Arrays, runs: int) -> list[Kernel]:
        """List what one inference runs, in order, with its times over `runs` inferences."""

    def kernels_to_count(self, inputs: Arrays) -> list[Kernel]:
        """List at least the kernels whose precision is known, as cheaply as the engine allows."""
        return self.kernels(inputs, 1)


class Engine(ABC):
    name: str
    formats: tuple[Format, ...]
    remedy = "try another release of it, or another engine"
    """What to do when it fails."""
    list_ops: Sequence[str] = ()
    """Ops whose result is a list of tensors."""
    basic_passes: Sequence[str] = ()
    """Passes without which the engine gives up its library or its precision altogether."""

    @property
    @abstractmethod
    def version(self) -> str:
        """Asking for it imports the library."""

    @property
    def lacks_bf16(self) -> str | None:
        """Say why there is no bf16 here, if there is none."""
        if this_cpu().bf16_path == "widened":
            return f"{self.name} has no bf16 on this CPU, since it needs AVX-512"
        return None

    @abstractmethod
    def outline(self, spec: str, shapes: Shapes) -> Outline: ...

    @abstractmethod
    def load(self, spec: str, settings: Settings) -> Session: ...

    def other_options(self, spec: str) -> list[dict[str, str]]:
        """List the options that would bring in a different set of passes."""
        return []

    def passes(self, spec: str, settings: Settings) -> list[str]:
        """List in order the passes that can be turned off."""
        raise PerfkitError(f"{self.name} has no passes to turn off; use paddle or onnxruntime")


def precision_of(*dtypes: str) -> str | None:
    """Name the precision of the first of these types that has one, however a library spells it."""
    for dtype in dtypes:
        bare = re.split(r"[.:]", dtype.lower())[-1]
        for name, spellings in _PRECISIONS.items():
            if re.fullmatch(spellings, bare):
                return name
    return None


def switch(engine: str, options: Mapping[str, str], name: str) -> bool | None:
    """Read an option that is on or off."""
    if name not in options:
        return None
    if (text := options[name].strip().lower()) in ("1", "true", "on", "yes"):
        return True
    if text in ("0", "false", "off", "no"):
        return False
    raise PerfkitError(f"{engine}'s option {name} cannot be {text!r}; give true or false")


def engine_names() -> list[str]:
    return [module.name for module in pkgutil.iter_modules(__path__)]


def load_engine(name: str) -> Engine:
    engine: Engine = import_module(f"{__name__}.{name}").ENGINE
    return engine
