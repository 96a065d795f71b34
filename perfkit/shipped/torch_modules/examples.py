"""A module's example inputs, named after the parameters of its `forward`."""

import inspect
import math
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from perfkit.errors import PerfkitError
from perfkit.shipped.arrays import MAX_TENSOR_BYTES, Arrays, Shape, Shapes
from perfkit.shipped.torch_modules.nesting import map_tensors, named_tensors
from perfkit.shipped.torch_modules.user_code import explaining


class Examples:
    """`given` is a tensor, a tuple of arguments or a dict of keyword arguments."""

    def __init__(self, module: torch.nn.Module, given: Any, shapes: Shapes) -> None:
        args = given if isinstance(given, tuple | list) else [given]
        args, keywords = ([], given) if isinstance(given, Mapping) else (args, {})
        with explaining("its example inputs do not fit `forward`", "give one for each parameter"):
            self._signature = inspect.signature(getattr(module, "_orig_mod", module).forward)
            self._arguments = self._signature.bind(*args, **keywords).arguments
        self._given = {
            name: tensor
            for parameter, argument in self._arguments.items()
            for name, tensor in named_tensors(argument, self._prefix(parameter)).items()
        }
        # Copies, because the exporter would take one tensor given twice for a single input.
        self.tensors = {
            name: tensor.detach().clone(memory_format=torch.contiguous_format)
            for name, tensor in self._given.items()
        }
        if not self.tensors:
            raise PerfkitError("its example inputs hold no tensor; give them as torch tensors")
        for name, shape in shapes.items():
            self.tensors[name] = self._resized(name, shape)

    def arguments_with(self, tensors: Sequence[Tensor]) -> inspect.BoundArguments:
        """Return the arguments for `forward`, with these tensors in place of the examples."""
        by_name = dict(zip(self.tensors, tensors, strict=True))
        bound = self._signature.bind_partial()
        for parameter, argument in self._arguments.items():
            prefix = self._prefix(parameter)
            bound.arguments[parameter] = map_tensors(argument, prefix, lambda n, _: by_name[n])
        return bound

    def arguments_from(self, arrays: Arrays) -> inspect.BoundArguments:
        """Return the arguments for `forward` on this data, in each example's dtype and layout."""
        tensors = []
        for name, example in self._given.items():
            order = example.dim_order()
            tensor = torch.empty_permuted(arrays[name].shape, order, dtype=example.dtype)
            tensors.append(tensor.copy_(torch.tensor(arrays[name])))
        return self.arguments_with(tensors)

    def _prefix(self, parameter: str) -> str:
        is_keywords = self._signature.parameters[parameter].kind is inspect.Parameter.VAR_KEYWORD
        return "" if is_keywords else parameter

    def _resized(self, name: str, shape: Shape) -> Tensor:
        """Repeat or cut the example along each axis, which keeps token ids and masks valid."""
        if name not in self.tensors:
            names = ", ".join(map(repr, self.tensors))
            raise PerfkitError(f"it has no input {name!r}; give --shape for one of: {names}")
        tensor = self.tensors[name]
        if len(shape) != tensor.dim() or tensor.numel() == 0:
            raise PerfkitError(
                f"the example of {name!r} is {list(tensor.shape)}, which cannot be resized to "
                f"{list(shape)}; give --shape as many sizes"
            )
        if math.prod(shape) * tensor.element_size() > MAX_TENSOR_BYTES:
            raise PerfkitError(f"{name!r} would be over the limit of 4 GiB; give a smaller --shape")
        # Cuts come first, so that no step is larger than both the example and the result.
        tensor = tensor[tuple(map(slice, shape))]
        for axis, size in enumerate(shape):
            tensor = tensor.index_select(axis, torch.arange(size) % tensor.shape[axis])
        return tensor
