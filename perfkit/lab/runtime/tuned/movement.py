"""Views and placed casts, which cost nothing at run time, and copies."""

from itertools import zip_longest

from torch import Tensor

from perfkit.lab.runtime.buffers import axis_order, block_of
from perfkit.lab.runtime.expression import Call, buffer_of
from perfkit.lab.runtime.native.formulas import COPY
from perfkit.lab.runtime.native.parallel import Partitions
from perfkit.lab.runtime.plain_kernel import plain_kernel
from perfkit.lab.runtime.tensors import as_nhwc
from perfkit.lab.runtime.tuned._compiled import KernelBuilder, elementwise_partitions, is_compilable
from perfkit.lab.runtime.tuned_kernel import Kernel, KernelContext, tuned


@tuned("squeeze", "transpose", "slice", "split", "expand", "reshape", "reorder")
def view(context: KernelContext) -> Kernel | None:
    x = buffer_of(context.operands[0])
    if x is None:
        return None
    found = plain_kernel(context.op).function(x, **context.attrs)
    views = (found,) if isinstance(found, Tensor) else tuple(found)
    if block_of(views[0]) == block_of(x):
        return Kernel("view", Call(lambda _: found, context.operands, {}), views)
    if context.op == "slice" or not is_compilable(context):
        return None
    builder = KernelBuilder(context)
    result = builder.result(axis_order(views[0]))
    return builder.kernel(
        "compiled", elementwise_partitions(context, COPY, result.view(x.shape), [x]), result
    )


@tuned("concat")
def concat(context: KernelContext) -> Kernel | None:
    if not is_compilable(context) or any(buffer_of(x) is None for x in context.operands):
        return None
    builder, axis = KernelBuilder(context), context.attrs["axis"]
    parts = [builder.operand(position) for position in range(len(context.operands))]
    result = builder.result(axis_order(max(parts, key=Tensor.numel)))
    places = result.split([part.shape[axis] for part in parts], axis)
    copies = (
        elementwise_partitions(context, COPY, place, [part])
        for place, part in zip(places, parts, strict=True)
    )
    partitions: Partitions = [
        [invocation for invocations in partition for invocation in invocations]
        for partition in zip_longest(*copies, fillvalue=())
    ]
    return builder.kernel("compiled", partitions, result)


@tuned("nearest_interp")
def nearest_interp(context: KernelContext) -> Kernel | None:
    if not is_compilable(context):
        return None
    builder, layout, (down, across) = (
        KernelBuilder(context),
        context.attrs["data_format"],
        context.attrs["scale"],
    )
    x, result = builder.image_and_result(layout)
    batch, height, width, channels = x.shape
    repeats = as_nhwc(result, layout).view(batch * height, down, width, across, channels)
    pixels = x.view(batch * height, 1, width, 1, channels)
    return builder.kernel(
        "compiled", elementwise_partitions(context, COPY, repeats, [pixels]), result
    )


@tuned("cast")
def cast(context: KernelContext) -> Kernel | None:
    """A placed cast has nothing left to do: the region's own conversions are the cast."""
    if context.precision != "bf16":
        return None
    buffer = buffer_of(context.operands[0])
    return Kernel("bf16 region", context.operands[0], () if buffer is None else (buffer,))
