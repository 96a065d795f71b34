"""Sets how many threads the kernels use."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from perfkit.errors import PerfkitError

MAX_THREADS = 1024


@contextmanager
def using_threads(count: int) -> Iterator[None]:
    """Build and run a program inside one such block: its weights are packed for that count."""
    if not 1 <= count <= MAX_THREADS:
        raise PerfkitError(f"cannot run on {count} threads; give a number from 1 to {MAX_THREADS}")
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)
