"""What runs a graph. An engine is a module of this package that has an `ENGINE`."""

import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from importlib import import_module
from typing import Any, Literal

from perfkit.cpu import this_cpu
from perfkit.errors import PerfkitError
from perfkit.lab.ir.graph import Array, Graph, Node
from perfkit.lab.ir.text import to_text
from perfkit.lab.models.model import Model
from perfkit.lab.passes.conversions import CONVERSION_OPS
from perfkit.lab.passes.rewrite import Rewrite
from perfkit.lab.passes.variant import Variant
from perfkit.shipped.choice import AS_IS_ENGINES, canonical

DEFAULT_ENGINE = "compiled"
# `widened` is fp32 arithmetic on bf16 values.
RanAs = Literal["fp32", "bf16", "widened"]
Inputs = Mapping[str, Array]
# These copy or relabel values, and compute nothing in any precision.
MOVEMENT_OPS = frozenset(
    {*CONVERSION_OPS, "reorder", "cast", "reshape", "squeeze", "transpose", "slice", "concat"}
    | {"split", "gather", "gather_elements", "gather_nd", "expand", "tile", "nearest_interp"}
)


class UnknownEngine(PerfkitError):
    """The name is not that of an engine in this release."""


class InexpressibleVariant(PerfkitError):
    """The engine has no means to run the variant."""


@dataclass(frozen=True)
class Execution:
    """This records what an engine did with one node. `ran_as` is None if it does not say."""

    kernel: str
    ran_as: RanAs | None
    fused: tuple[str, ...]
    """The ops that the node took in."""
    attrs: Mapping[str, Any]
    """The attributes with which it ran."""


class Program(ABC):
    """A program is one variant of a model, built by an engine.

    `graph` has the nodes that the engine runs, under the model's names, and with the precision
    that was asked for. `executions` says what was done.
    """

    graph: Graph

    def __init__(self, model: Model, variant: Variant) -> None:
        self.model, self.variant = model, variant

    @property
    @abstractmethod
    def executions(self) -> Mapping[str, Execution]:
        """Return what the engine did with each node of `graph`, by name."""

    @abstractmethod
    def bind(self, inputs: Inputs) -> Callable[[], object]:
        """Return a call that runs one inference on these inputs and nothing else, for timing."""

    @abstractmethod
    def run(self, inputs: Inputs) -> dict[str, Array]:
        """Return the model's outputs by name, as arrays that the caller owns."""

    @abstractmethod
    def nms_values(self, inputs: Inputs) -> dict[str, Sequence[Array]]:
        """Return each NMS node's operands and then its results, by the node's name."""

    @abstractmethod
    def watch(self, inputs: Inputs, see: Callable[[Node, str, Array], None]) -> None:
        """Run once, and call `see` with the node, name and contents of each available result."""

    @abstractmethod
    def time_nodes(self, inputs: Inputs, runs: int) -> list[list[float]]:
        """Return samples of each node's seconds over `runs` inferences, in the order of `graph`."""

    def counterpart(self, node: Node, value: str) -> str | None:
        """Return the model's value that this result of a node stands for, if there is one."""
        if node.name not in self.model.graph.node_names:
            return None
        # A pass that wraps a node names its result by adding a suffix to the old name.
        while value not in self.model.graph.types:
            value = value.rpartition(".")[0]
        return value

    @property
    def conversions(self) -> list[int]:
        """Return the bytes read by each conversion between fp32 and bf16 that runs."""
        nodes = (node for node in self.graph.nodes if node.op in CONVERSION_OPS)
        return [self.graph.types[node.inputs[0]].nbytes for node in nodes]

    @property
    def text(self) -> str:
        """Two variants of a model that have the same text are the same program."""
        return to_text(self.graph)

    @cached_property
    def graph_as_run(self) -> Graph:
        """Return `graph` with the precision and the attributes that each node really had."""

        def as_run(node: Node) -> Node:
            done = self.executions[node.name]
            is_bf16 = (done.ran_as or node.precision) != "fp32"
            return replace(node, precision="bf16" if is_bf16 else "fp32", attrs=done.attrs)

        return replace(self.graph, nodes=tuple(map(as_run, self.graph.nodes)))

    @property
    def bf16_computed(self) -> int:
        """Count the nodes that a bf16 kernel computed."""
        return sum(self.executions[node.name].ran_as == "bf16" for node in self._computing_nodes)

    @property
    def bf16_unused(self) -> bool:
        """Tell whether bf16 was asked for, yet no bf16 kernel computed anything."""
        asked = any(node.precision == "bf16" for node in self._computing_nodes)
        return asked and not self.bf16_computed

    @property
    def _computing_nodes(self) -> list[Node]:
        return [node for node in self.graph.nodes if node.op not in MOVEMENT_OPS]


class Engine(ABC):
    name: str

    @property
    @abstractmethod
    def version(self) -> str: ...

    @property
    def has_bf16(self) -> bool:
        """Tell whether it rounds to bf16 on this CPU. If not, it runs every variant in fp32."""
        return True

    @property
    @abstractmethod
    def bf16_caveat(self) -> str | None:
        """Return the warning for a user who expects bf16 to be fast on this CPU, if one is due."""

    def means(self, variant: Variant) -> list[str]:
        """Say how the engine turns off the variant's rules, where perfkit's passes do not.

        It raises `InexpressibleVariant` for a variant that it cannot run.
        """
        return []

    @abstractmethod
    def build(
        self,
        model: Model,
        variant: Variant,
        threads: int,
        *,
        fuse: bool = True,
        rewrite: Rewrite | None = None,
    ) -> Program:
        """Build the program. Both building and running belong inside `using_threads(threads)`."""


def slow_bf16_caveat(library: str) -> str | None:
    """Say why a library's oneDNN kernels will not be faster in bf16 here, if that is so."""
    cpu = this_cpu()
    if cpu.has_fast_bf16:
        return None
    cause = f"without bf16 instructions, {library} emulates them"
    if cpu.bf16_path == "native":
        cause = "this CPU's bf16 dot product is slower than fp32"
    return f"bf16 is not expected to be faster here: {cause} (bf16 path: {cpu.bf16_path})"


def engine_names() -> list[str]:
    return [module.name for module in pkgutil.iter_modules(__path__) if module.name[0] != "_"]


def known_engine(name: str) -> str:
    """Return the engine's name in its canonical spelling, without loading the engine."""
    if canonical(name) not in engine_names():
        known = ", ".join([*engine_names(), *AS_IS_ENGINES])
        raise UnknownEngine(f"unknown engine {name!r}; use one of: {known}")
    return canonical(name)


def any_engine(name: str) -> str:
    """As `known_engine`, but the name may be that of an engine that only loads a model as it is."""
    return canonical(name) if canonical(name) in AS_IS_ENGINES else known_engine(name)


def load_engine(name: str) -> Engine:
    if canonical(name) in AS_IS_ENGINES:
        raise PerfkitError(
            f"{canonical(name)} places a model itself, and takes no placement of perfkit's; "
            "use the openvino or the onednn engine"
        )
    engine: Engine = import_module(f"{__name__}.{known_engine(name)}").ENGINE
    return engine
