"""Runs torch.export, to get a graph that changes no tensor in place."""

import io
import logging
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stderr
from dataclasses import dataclass

import torch
from torch import Tensor, fx

from perfkit.errors import PerfkitError
from perfkit.shipped.torch_modules.examples import Examples
from perfkit.shipped.torch_modules.nesting import named_outputs
from perfkit.shipped.torch_modules.user_code import explaining

# The attribute under which the exported wrapper holds the user's module.
_ROOT = "wrapped"


@dataclass(frozen=True)
class ExportedModule:
    """`inputs` and `weights` are keyed by placeholder, and give our names for them."""

    graph: fx.Graph
    inputs: Mapping[str, str]
    weights: Mapping[str, tuple[str, Tensor]]
    outputs: Mapping[str, fx.Node]
    layers: frozenset[str]

    def name_of(self, node: fx.Node) -> str:
        """Name a torch layer by its path, and any other op by its module's path and its name."""
        stack = node.meta.get("nn_module_stack") or {"": ("", None)}
        path = _unwrapped([*stack.values()][-1][0])
        op = getattr(node.target, "__name__", str(node.target)).partition(".")[0].lstrip("_")
        return path if path and path in self.layers else f"{path}.{op}".lstrip(".")


def export(module: torch.nn.Module, examples: Examples) -> ExportedModule:
    output_names: list[str] = []

    class Flat(torch.nn.Module):
        """This wrapper takes and returns plain tensors, which hides the user's containers."""

        def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
            bound = examples.arguments_with(tensors)
            result = self.get_submodule(_ROOT)(*bound.args, **bound.kwargs)
            outputs = named_outputs(result)
            output_names[:] = outputs
            return tuple(outputs.values())

    flat = Flat()
    flat.add_module(_ROOT, module)
    remedy = "check the example inputs, and that `forward` does not branch on a tensor's values"
    with explaining("torch.export cannot trace the module", remedy), _quietly(), torch.no_grad():
        program = torch.export.export(flat.eval(), tuple(examples.tensors.values()), strict=False)
        program = program.run_decompositions({})
    if not output_names:
        raise PerfkitError("the module returns no tensor; return its results from `forward`")
    signature, stored = program.graph_signature, {**program.state_dict, **program.constants}
    nodes = {node.name: node for node in program.graph.nodes}
    results = (nodes[str(name)] for name in signature.user_outputs)
    return ExportedModule(
        graph=program.graph,
        inputs=dict(zip(map(str, signature.user_inputs), examples.tensors, strict=True)),
        weights={
            spec.arg.name: (_unwrapped(spec.target), stored[spec.target])
            for spec in signature.input_specs
            if spec.target is not None
        },
        outputs=dict(zip(output_names, results, strict=True)),
        layers=frozenset(path for path, layer in module.named_modules() if _is_plain_layer(layer)),
    )


def _unwrapped(path: str) -> str:
    return path.removeprefix(_ROOT).removeprefix(".")


def _is_plain_layer(module: torch.nn.Module) -> bool:
    return type(module).__module__.startswith("torch.nn.") and not any(module.children())


@contextmanager
def _quietly() -> Iterator[None]:
    """Silence the exporter, which logs and prints whole graphs when it fails."""
    before = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(before)
