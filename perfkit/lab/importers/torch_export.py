"""Imports `module:callable`, which returns a torch module and its example inputs."""

from perfkit.errors import PerfkitError
from perfkit.lab.importers.from_torch.exporting import export
from perfkit.lab.importers.from_torch.translation import translate
from perfkit.lab.importers.idioms import recognise_idioms
from perfkit.lab.ir.graph import Array, Graph
from perfkit.lab.ir.spec import InvalidOp
from perfkit.lab.ir.tensor_type import Shapes
from perfkit.lab.runtime.tensors import to_array
from perfkit.shipped.torch_modules.examples import Examples
from perfkit.shipped.torch_modules.user_code import call_factory, user_code


def load_callable(spec: str, shapes: Shapes) -> tuple[Graph, dict[str, Array]]:
    """Return the graph and its example inputs by name. `shapes` resizes those that it names."""
    try:
        with user_code(spec):
            module, given = call_factory(spec)
            examples = Examples(module, given, shapes)
            inputs = {name: to_array(tensor).copy() for name, tensor in examples.tensors.items()}
            exported = export(module, examples)
        return recognise_idioms(translate(exported)), inputs
    except (PerfkitError, InvalidOp) as error:
        raise PerfkitError(f"{spec}: {error}") from error
