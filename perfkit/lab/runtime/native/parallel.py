"""Runs all of a node's microkernel invocations by one call from Python, on torch's threads."""

import ctypes
from collections.abc import Callable, Sequence
from functools import cache, partial

import numpy as np
import torch
from torch import Tensor

from perfkit.lab.runtime.native.microkernel import (
    C_SIGNATURE,
    INDEX,
    SIGNATURE,
    Invocation,
    MicrokernelWriter,
    index,
)
from perfkit.lab.runtime.native.target import Target

# Below this many vector instructions, handing work to a thread takes longer than doing it.
_LEAST_PARTITION = 8_000

Partitions = list[list[Invocation]]


class ParallelCall:
    """One thread runs the invocations of each partition, in order. A call returns `result`."""

    __name__ = "compiled"

    def __init__(self, target: Target, partitions: Partitions, result: Tensor) -> None:
        self._result = result
        self._memory: dict[int, torch.UntypedStorage] = {}
        self._lists = [self._encoded(invocations) for invocations in partitions]
        addresses = [invocations.ctypes.data for invocations in self._lists]
        self._record = np.array([0, len(partitions), *addresses], np.int64)
        driver, record = _driver(target), ctypes.c_void_p(self._record.ctypes.data)
        if len(partitions) == 1:
            self._start = partial(C_SIGNATURE(driver), record)
        else:
            # A team of any other size would make OpenMP end or start threads.
            self._start = partial(_in_parallel(), driver, record, 0, 0)

    def __call__(self, *_ready: Tensor) -> Tensor:
        self._record[0] = 0
        self._start()
        return self._result

    def _encoded(self, invocations: Sequence[Invocation]) -> np.ndarray:
        """The list's size in bytes comes first, then each call's size, address and arguments."""
        words = []
        for invocation in invocations:
            words += [8 * (2 + len(invocation.arguments)), invocation.address]
            words += [
                self._address(a) if isinstance(a, Tensor) else a for a in invocation.arguments
            ]
        return np.array([8 * (1 + len(words)), *words], np.int64)

    def _address(self, tensor: Tensor) -> int:
        storage = tensor.untyped_storage()
        self._memory[storage.data_ptr()] = storage
        return tensor.data_ptr()


def partition_count(instructions: int) -> int:
    return max(1, min(torch.get_num_threads(), instructions // _LEAST_PARTITION))


def spans(count: int, partitions: int) -> list[range]:
    """Split `range(count)` into up to `partitions` nearly equal parts, none of them empty."""
    partitions = min(partitions, count)
    return [
        range(count * partition // partitions, count * (partition + 1) // partitions)
        for partition in range(partitions)
    ]


@cache
def _driver(target: Target) -> int:
    """Compile a loop that claims partitions until none is left, on any number of threads."""
    writer = MicrokernelWriter(target)
    builder = writer.builder
    _, partitions = writer.fields("claimed partitions")
    counter = builder.inttoptr(writer.record, INDEX.as_pointer())
    with writer.loop(partitions):
        partition = builder.atomic_rmw("add", counter, index(1), "monotonic")
        with builder.if_then(builder.icmp_signed("<", partition, partitions)):
            invocations = writer.integer_at(writer.record, writer.offset(2, (partition, 1)))
            with writer.loop(writer.integer_at(invocations, 0), start=8) as loop:
                invocation = builder.add(invocations, loop.index)
                microkernel = builder.inttoptr(
                    writer.integer_at(invocation, 1), SIGNATURE.as_pointer()
                )
                builder.call(microkernel, [builder.add(invocation, index(16))])
                loop.step = writer.integer_at(invocation, 0)
    return writer.compile().address


@cache
def _in_parallel() -> Callable[..., None]:
    """Use the OpenMP that torch has loaded, since a second thread pool would compete with it."""
    function = ctypes.CDLL(torch._C.__file__).GOMP_parallel
    function.argtypes = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_uint, ctypes.c_uint]
    function.restype = None
    return function
