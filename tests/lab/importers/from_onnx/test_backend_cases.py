import re

import pytest

from perfkit.lab.importers.from_onnx.support import supported_ops
from tools.onnx_cases import claimed_cases, refusal_of

NAMES_ITS_CAUSE = re.compile(r"not supported|does not support|is no tensor|'reduction' cannot be")


@pytest.mark.slow
def test_each_of_onnxs_own_cases_passes_or_is_refused_by_name():
    passed_ops, refusals, cases = set(), {}, claimed_cases()
    for case in cases:
        if reason := refusal_of(case):
            refusals[case.name] = reason
        else:
            passed_ops.update(node.op_type for node in case.model.graph.node)
    assert {name: r for name, r in refusals.items() if not NAMES_ITS_CAUSE.search(r)} == {}
    assert len(refusals) < len(cases) / 5
    has_cases = {node.op_type for case in cases for node in case.model.graph.node}
    assert passed_ops == has_cases <= supported_ops()
