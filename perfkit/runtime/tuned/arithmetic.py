"""`scale`, in one pass where it has only one thing to do."""

import torch

from perfkit.runtime.expression import call
from perfkit.runtime.tuned_kernel import Kernel, Site, tuned


@tuned("scale")
def scale(site: Site) -> Kernel | None:
    factor, bias = site.attrs["scale"], site.attrs["bias"]
    if not site.operand_types[0].is_float:
        return None
    if bias == 0:
        return Kernel("tuned", call(torch.mul, *site.operands, factor))
    if factor == 1:
        # On bf16, torch.add would round the bias before adding it.
        return Kernel("tuned", site.rounded_result(call(torch.add, *site.widened_operands, bias)))
    return None
