"""Max pooling and the global mean, channels-last."""

import torch

from perfkit.lab.runtime.native.layer import Layer, fits_window, window_partitions
from perfkit.lab.runtime.native.rows import mean_microkernel
from perfkit.lab.runtime.tensors import as_nhwc
from perfkit.lab.runtime.tuned._compiled import KernelBuilder, is_compilable
from perfkit.lab.runtime.tuned_kernel import Kernel, KernelContext, tuned


@tuned("max_pool2d")
def max_pool2d(context: KernelContext) -> Kernel | None:
    attrs, builder = context.attrs, KernelBuilder(context)
    kernel, padding, layout = attrs["kernel"], attrs["padding"], attrs["data_format"]
    stride = attrs["stride"] or kernel
    fits = fits_window(kernel, stride, padding, attrs["dilation"])
    if not (is_compilable(context) and fits) or attrs["ceil_mode"]:
        return None
    x, result = builder.image_and_result(layout)
    lowest = torch.full(x.shape[3:], -torch.inf)
    unread = torch.empty(x.shape[3], *kernel, 1)
    layer = Layer(x, unread, lowest, as_nhwc(result, layout), stride=stride, padding=padding)
    return builder.kernel(
        "compiled", window_partitions(context.target, layer, takes_maximum=True), result
    )


@tuned("global_avg_pool2d")
def global_avg_pool2d(context: KernelContext) -> Kernel | None:
    if not is_compilable(context):
        return None
    builder, layout = KernelBuilder(context), context.attrs["data_format"]
    x, result = builder.image_and_result(layout)
    _, rows, columns, channels = x.shape
    microkernel = mean_microkernel(context.target, x.dtype, min(channels, 4 * context.target.lanes))
    invocations = [
        microkernel.invocation(
            source=image, result=mean, rows=rows, columns=columns, channels=channels
        )
        for image, mean in zip(x, result, strict=True)
    ]
    return builder.kernel("compiled", [invocations], result)
