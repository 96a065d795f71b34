"""What the kernels that run as compiled jobs share."""

from collections.abc import Sequence

from torch import Tensor

from perfkit.lab.runtime.buffers import axis_order
from perfkit.lab.runtime.expression import Call, Expression, Value, home_of
from perfkit.lab.runtime.native.elementwise import MOST_AXES, elementwise_task
from perfkit.lab.runtime.native.formulas import COPY, Formula
from perfkit.lab.runtime.native.job import Job, Shares, share_count, spans
from perfkit.lab.runtime.tensors import as_nhwc, nhwc_order, torch_dtype
from perfkit.lab.runtime.tuned_kernel import Kernel, Site


def is_compilable(site: Site) -> bool:
    types = site.operand_types + site.result_types
    return all(kind.is_float and kind.rank <= MOST_AXES for kind in types)


def elementwise_shares(
    site: Site, formula: Formula, result: Tensor, operands: Sequence[Tensor]
) -> Shares:
    count = share_count(4 * result.numel() // site.target.lanes)
    long_axes = [axis for axis in axis_order(result) if result.shape[axis] >= count]
    if count == 1 or not long_axes:
        return [[elementwise_task(site.target, formula, result, operands)]]
    shares, axis = [], long_axes[0]
    for span in spans(result.shape[axis], count):
        part, *parts = (
            x.expand(result.shape).narrow(axis, span.start, len(span)) for x in (result, *operands)
        )
        shares.append([elementwise_task(site.target, formula, part, parts)])
    return shares


class Plan:
    """Collects the calls of one node: copies of operands that lie amiss, and then its own jobs."""

    def __init__(self, site: Site) -> None:
        self._site = site
        self._calls: list[Expression] = [x for x in site.operands if isinstance(x, Value)]

    def operand(self, position: int, order: Sequence[int] | None = None) -> Tensor:
        """At a fixed place, in any layout; in `order` if it has to be copied there."""
        x, kind = self._site.operands[position], self._site.operand_types[position]
        if (home := home_of(x)) is not None:
            return home
        home = self._site.buffers.take(kind.shape, torch_dtype(kind.dtype), order)
        self._calls.append(Call(Tensor.copy_, (home, x), {}))
        return home

    def dense_operand(self, position: int, order: Sequence[int] | None = None) -> Tensor:
        """At a fixed place, without gaps, and with its axes in `order`."""
        x = self.operand(position, order)
        if x.permute(tuple(order or range(x.dim()))).is_contiguous():
            return x
        dense = self._site.buffers.take(x.shape, x.dtype, order)
        self.run(elementwise_shares(self._site, COPY, dense, [x]), dense)
        return dense

    def result(self, order: Sequence[int] | None = None) -> Tensor:
        kind = self._site.result_types[0]
        return self._site.buffers.take(kind.shape, torch_dtype(kind.dtype), order)

    def image_and_result(self, layout: str) -> tuple[Tensor, Tensor]:
        """Both dense and channels-last. The image is seen as NHWC, and the result in `layout`."""
        order = nhwc_order(layout)
        return as_nhwc(self.dense_operand(0, order), layout), self.result(order)

    def run(self, shares: Shares, result: Tensor) -> None:
        self._calls = [Call(Job(self._site.target, shares, result), tuple(self._calls), {})]

    def kernel(self, name: str, shares: Shares, result: Tensor, *, paired: bool = False) -> Kernel:
        self.run(shares, result)
        return Kernel(name, self._calls[0], (result,), computes_in_bf16=paired)
