"""Views, which cost nothing at run time, and copies."""

from itertools import zip_longest

from torch import Tensor

from perfkit.lab.runtime.buffers import axis_order, block_of
from perfkit.lab.runtime.expression import Call, home_of
from perfkit.lab.runtime.native.formulas import COPY
from perfkit.lab.runtime.native.job import Shares
from perfkit.lab.runtime.plain_kernel import plain_kernel
from perfkit.lab.runtime.tensors import as_nhwc
from perfkit.lab.runtime.tuned._compiled import Plan, elementwise_shares, is_compilable
from perfkit.lab.runtime.tuned_kernel import Kernel, Site, tuned


@tuned("squeeze", "transpose", "slice", "split", "expand", "reshape", "reorder")
def view(site: Site) -> Kernel | None:
    x = home_of(site.operands[0])
    if x is None:
        return None
    found = plain_kernel(site.op).function(x, **site.attrs)
    views = (found,) if isinstance(found, Tensor) else tuple(found)
    if block_of(views[0]) == block_of(x):
        return Kernel("view", Call(lambda _: found, site.operands, {}), views)
    if site.op == "slice" or not is_compilable(site):
        return None
    plan = Plan(site)
    result = plan.result(axis_order(views[0]))
    return plan.kernel(
        "compiled", elementwise_shares(site, COPY, result.view(x.shape), [x]), result
    )


@tuned("concat")
def concat(site: Site) -> Kernel | None:
    if not is_compilable(site) or any(home_of(x) is None for x in site.operands):
        return None
    plan, axis = Plan(site), site.attrs["axis"]
    parts = [plan.operand(position) for position in range(len(site.operands))]
    result = plan.result(axis_order(max(parts, key=Tensor.numel)))
    places = result.split([part.shape[axis] for part in parts], axis)
    copies = (
        elementwise_shares(site, COPY, place, [part])
        for place, part in zip(places, parts, strict=True)
    )
    shares: Shares = [
        [task for tasks in share for task in tasks] for share in zip_longest(*copies, fillvalue=())
    ]
    return plan.kernel("compiled", shares, result)


@tuned("nearest_interp")
def nearest_interp(site: Site) -> Kernel | None:
    if not is_compilable(site):
        return None
    plan, layout, (down, across) = Plan(site), site.attrs["data_format"], site.attrs["scale"]
    x, result = plan.image_and_result(layout)
    batch, height, width, channels = x.shape
    repeats = as_nhwc(result, layout).view(batch * height, down, width, across, channels)
    pixels = x.view(batch * height, 1, width, 1, channels)
    return plan.kernel("compiled", elementwise_shares(site, COPY, repeats, [pixels]), result)
