"""Max pooling and the global mean, channels-last."""

import torch

from perfkit.lab.runtime.native.layer import Layer, fits_window, window_shares
from perfkit.lab.runtime.native.rows import mean_routine
from perfkit.lab.runtime.tensors import as_nhwc
from perfkit.lab.runtime.tuned._compiled import Plan, is_compilable
from perfkit.lab.runtime.tuned_kernel import Kernel, Site, tuned


@tuned("max_pool2d")
def max_pool2d(site: Site) -> Kernel | None:
    attrs, plan = site.attrs, Plan(site)
    kernel, padding, layout = attrs["kernel"], attrs["padding"], attrs["data_format"]
    stride = attrs["stride"] or kernel
    fits = fits_window(kernel, stride, padding, attrs["dilation"])
    if not (is_compilable(site) and fits) or attrs["ceil_mode"]:
        return None
    x, result = plan.image_and_result(layout)
    lowest = torch.full(x.shape[3:], -torch.inf)
    unread = torch.empty(x.shape[3], *kernel, 1)
    layer = Layer(x, unread, lowest, as_nhwc(result, layout), stride=stride, padding=padding)
    return plan.kernel("compiled", window_shares(site.target, layer, takes_maximum=True), result)


@tuned("global_avg_pool2d")
def global_avg_pool2d(site: Site) -> Kernel | None:
    if not is_compilable(site):
        return None
    plan, layout = Plan(site), site.attrs["data_format"]
    x, result = plan.image_and_result(layout)
    _, rows, columns, channels = x.shape
    routine = mean_routine(site.target, x.dtype, min(channels, 4 * site.target.lanes))
    tasks = [
        routine.task(source=image, result=mean, rows=rows, columns=columns, channels=channels)
        for image, mean in zip(x, result, strict=True)
    ]
    return plan.kernel("compiled", [tasks], result)
