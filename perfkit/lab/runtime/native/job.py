"""All of a node's tasks, made by one call from Python and shared out among torch's threads."""

import ctypes
from collections.abc import Callable, Sequence
from functools import cache, partial

import numpy as np
import torch
from torch import Tensor

from perfkit.lab.runtime.native.routine import C_SIGNATURE, INDEX, SIGNATURE, Task, Writer, index
from perfkit.lab.runtime.native.target import Target

# Below this many vector instructions, handing work to a thread takes longer than doing it.
_LEAST_SHARE = 8_000

Shares = list[list[Task]]


class Job:
    """Each share is a list of tasks for one thread to run in order. A call returns `result`."""

    __name__ = "compiled"

    def __init__(self, target: Target, shares: Shares, result: Tensor) -> None:
        self._result = result
        self._memory: dict[int, torch.UntypedStorage] = {}
        self._lists = [self._encoded(tasks) for tasks in shares]
        addresses = [tasks.ctypes.data for tasks in self._lists]
        self._record = np.array([0, len(shares), *addresses], np.int64)
        driver, record = _driver(target), ctypes.c_void_p(self._record.ctypes.data)
        if len(shares) == 1:
            self._start = partial(C_SIGNATURE(driver), record)
        else:
            # A team of any other size would make OpenMP end or start threads.
            self._start = partial(_in_parallel(), driver, record, 0, 0)

    def __call__(self, *_ready: Tensor) -> Tensor:
        self._record[0] = 0
        self._start()
        return self._result

    def _encoded(self, tasks: Sequence[Task]) -> np.ndarray:
        """The list's size in bytes; then for each task its size, its routine and its arguments."""
        words = []
        for task in tasks:
            words += [8 * (2 + len(task.arguments)), task.address]
            words += [self._address(a) if isinstance(a, Tensor) else a for a in task.arguments]
        return np.array([8 * (1 + len(words)), *words], np.int64)

    def _address(self, tensor: Tensor) -> int:
        storage = tensor.untyped_storage()
        self._memory[storage.data_ptr()] = storage
        return tensor.data_ptr()


def share_count(instructions: int) -> int:
    return max(1, min(torch.get_num_threads(), instructions // _LEAST_SHARE))


def spans(count: int, shares: int) -> list[range]:
    """`range(count)` in up to `shares` nearly equal parts, none of them empty."""
    shares = min(shares, count)
    return [
        range(count * share // shares, count * (share + 1) // shares) for share in range(shares)
    ]


@cache
def _driver(target: Target) -> int:
    """Claims shares until none is left, so any number of threads gets them all done."""
    writer = Writer(target)
    builder = writer.builder
    _, shares = writer.fields("claimed shares")
    counter = builder.inttoptr(writer.record, INDEX.as_pointer())
    with writer.loop(shares):
        share = builder.atomic_rmw("add", counter, index(1), "monotonic")
        with builder.if_then(builder.icmp_signed("<", share, shares)):
            tasks = writer.integer_at(writer.record, writer.offset(2, (share, 1)))
            with writer.loop(writer.integer_at(tasks, 0), start=8) as loop:
                task = builder.add(tasks, loop.index)
                routine = builder.inttoptr(writer.integer_at(task, 1), SIGNATURE.as_pointer())
                builder.call(routine, [builder.add(task, index(16))])
                loop.step = writer.integer_at(task, 0)
    return writer.compile().address


@cache
def _in_parallel() -> Callable[..., None]:
    """From the OpenMP that torch has loaded. A second pool of threads would fight with that one."""
    function = ctypes.CDLL(torch._C.__file__).GOMP_parallel
    function.argtypes = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_uint, ctypes.c_uint]
    function.restype = None
    return function
