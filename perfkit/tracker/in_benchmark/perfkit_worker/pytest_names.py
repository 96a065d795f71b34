"""Names pytest's tests as asv names benchmarks, so that live and saved runs agree."""

from __future__ import annotations


def split_node_id(node_id: str) -> tuple[str, list[str]]:
    """Turn `tests/test_a.py::test_b[1-x]` into `tests.test_a.test_b` and its one parameter."""
    file, _, inner = node_id.partition("::")
    function, bracket, case = inner.partition("[")
    module = file[:-3] if file.endswith(".py") else file
    parts = [*module.replace("\\", "/").split("/"), *function.split("::")]
    return ".".join(filter(None, parts)), [case[:-1]] if bracket else []
