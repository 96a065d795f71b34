"""A module or a conftest that imports this fixture runs its kernels on one thread."""

import pytest

from perfkit.lab.runtime.threads import using_threads


@pytest.fixture(autouse=True)
def one_thread():
    """On tensors this small a second thread only spins, at great cost on a loaded machine."""
    with using_threads(1):
        yield
