"""Runs the ONNX package's own cases for every op that perfkit claims.

`python -m tools.onnx_cases` prints the counts, and each reason for a refusal.
"""

import warnings
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import ModelProto, TensorProto, numpy_helper
from onnx.backend.test.case.node import collect_testcases
from onnx.backend.test.case.test_case import TestCase
from onnx.reference import ReferenceEvaluator

from perfkit.errors import PerfkitError
from perfkit.lab.importers.from_onnx.support import supported_ops
from perfkit.lab.importers.onnx_model import import_model
from perfkit.lab.ir.graph import Array, Graph
from perfkit.lab.passes.pipeline import apply_variant
from perfkit.lab.passes.variant import parse_variant
from perfkit.lab.runtime.executable import Executable
from perfkit.lab.runtime.reference import run_reference

# The cases expect numpy's result, which rounds at every step where we round once.
_LOOSER_RTOL = {"float16": 2**-9, "bfloat16": 2**-6}
# In gelu's negative tail torch's erf is off by up to 5e-7, where the cases allow 1e-7.
_GEGLU_ATOL = 1e-6


def claimed_cases() -> list[TestCase]:
    with warnings.catch_warnings(action="ignore"):
        cases = collect_testcases()
    return [
        case
        for case in cases
        if case.model and supported_ops().issuperset(n.op_type for n in case.model.graph.node)
    ]


def refusal_of(case: TestCase) -> str | None:
    """Why the case is refused, or None if it passes. A wrong result raises AssertionError."""
    assert case.model and case.data_sets
    for given, expected in case.data_sets:
        names = [value.name for value in case.model.graph.input]
        inputs = dict(zip(names, map(_as_array, given), strict=True))
        try:
            graph = _imported(case.model, inputs)
        except PerfkitError as error:
            return str(error)
        if _expects_more_than_it_spells(case):
            expected = list(ReferenceEvaluator(case.model).run(None, inputs))
        fed = {name: inputs[name].astype(graph.types[name].array_dtype) for name in graph.inputs}
        tuned = Executable(apply_variant(graph, parse_variant("fp32")))
        for outputs in (run_reference(graph, fed), tuned.run(fed)):
            for (name, found), wanted in zip(outputs.items(), expected, strict=True):
                _check(case, graph.types[graph.outputs[name]].dtype, found, _as_array(wanted))
    return None


def _expects_more_than_it_spells(case: TestCase) -> bool:
    """These graphs take the log of 1 plus a tiny number, which is 0, yet expect log1p's result."""
    return case.name.startswith("test_logsoftmax_small_log_prob") and "_expanded" in case.name


def _imported(model: ModelProto, inputs: Mapping[str, Any]) -> Graph:
    """The cases feed even shapes and axes as inputs. Real models keep those as constants.

    So if a case is refused, its operands are made constants one by one, from the last. That keeps
    the op running in the program, and not folded away, wherever it can.
    """
    model = ModelProto.FromString(model.SerializeToString())
    arrays = {name: array for name, array in inputs.items() if isinstance(array, np.ndarray)}
    shapes = {name: array.shape for name, array in arrays.items() if array.shape}
    pending = list(arrays)
    while True:
        try:
            return import_model(model, Path(), shapes)
        except PerfkitError as error:
            if not pending or "make it a constant" not in str(error):
                raise
        name = pending.pop()
        shapes.pop(name, None)
        model.graph.initializer.append(numpy_helper.from_array(arrays[name], name))


def _as_array(value: Any) -> Any:
    if isinstance(value, TensorProto):
        return numpy_helper.to_array(value)
    return np.asarray(value) if isinstance(value, np.generic | int | float) else value


def _check(case: TestCase, dtype: str, found: Array, wanted: Array) -> None:
    assert (dtype, found.shape) == (wanted.dtype.name, wanted.shape), case.name
    if found.dtype.kind in "biu":
        np.testing.assert_array_equal(found, wanted, err_msg=case.name)
    else:
        rtol = max(case.rtol, _LOOSER_RTOL.get(dtype, 0))
        atol = _GEGLU_ATOL if case.name.startswith("test_geglu") else case.atol
        np.testing.assert_allclose(found, wanted.astype(found.dtype), rtol, atol, err_msg=case.name)


def main() -> None:
    cases = claimed_cases()
    refusals = {case.name: refusal_of(case) for case in cases}
    reasons = Counter(reason.partition(";")[0] for reason in refusals.values() if reason)
    for reason, count in reasons.most_common():
        print(f"{count:4} {reason}")
    print(
        f"onnx {onnx.__version__}, {len(supported_ops())} ops, {len(refusals)} cases: "
        f"{len(refusals) - reasons.total()} pass, {reasons.total()} are refused, none is wrong"
    )
    print(f"{sum(map(_expects_more_than_it_spells, cases))} are judged by ONNX's own evaluator")


if __name__ == "__main__":
    main()
