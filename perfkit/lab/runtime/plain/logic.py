"""Comparisons, logic and selection."""

import torch

from perfkit.lab.runtime.plain_kernel import plain

plain("equal")(torch.eq)
plain("less")(torch.lt)
plain("less_equal")(torch.le)
plain("greater")(torch.gt)
plain("greater_equal")(torch.ge)
plain("not")(torch.bitwise_not)
plain("and")(torch.bitwise_and)
plain("or")(torch.bitwise_or)
plain("xor")(torch.bitwise_xor)
plain("where", takes_bf16=True)(torch.where)
