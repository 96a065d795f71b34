"""Reads which ops Paddle runs after its passes: from its IR dump, or from the old IR's program."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from perfkit.lab.ir.tensor_type import DType, TensorType
from perfkit.shipped.paddle_file import MAIN_SLOTS, protobuf

_OP = re.compile(r'^\s*\((.*?)\) = "(.*?)"[^(]*\((.*?)\) \{(.*)\} : \(.*\) -> ?(.*)$', re.MULTILINE)
_ATTRIBUTE = re.compile(r'(\w+):("[^"]*"|\[[^\]]*\]|<[^>]*>|[^,]*)')
# Before 3.0.0, each number in the dump has its type in front.
_NUMBER_TYPE = re.compile(r"\((?:Int32|Int64|Float|Double)\)")
_RESULT_TYPE = re.compile(r"vec\[.*?\]|<<NULL TYPE>>|\w+<[^>]*>")
_TENSOR_TYPE = re.compile(r"<((?:-?\d+x)*)(\w+)>")
_DUMPED_DTYPES: dict[str, DType] = {
    "bf16": "bfloat16",
    "f64": "float64",
    "i64": "int64",
    "i32": "int32",
}


@dataclass
class PaddleOp:
    """This is an op that depends on an input. `inputs` has only the operands that do too."""

    kernel: str
    inputs: list[str]
    outputs: list[str]
    attrs: Mapping[str, Any]
    parameters: list[str]
    """The parameters that it reads as they were written."""

    @property
    def type(self) -> str:
        """Return the op's name without its dialect, or the underscore of an in-place op."""
        return self.kernel.rpartition(".")[2].rstrip("_")

    @property
    def is_bf16(self) -> bool:
        marks = (self.attrs.get(f"{name}_data_type") for name in ("mkldnn", "onednn"))
        return "bfloat16" in marks or "dtype:bfloat16" in self.attrs.get("kernel_key", "")


@dataclass
class OptimizedProgram:
    """`inputs` and `outputs` map the names of the written program's variables to values."""

    ops: list[PaddleOp] = field(default_factory=list)
    types: dict[str, TensorType] = field(default_factory=dict)
    inputs: dict[str, str] = field(default_factory=dict)
    outputs: dict[str, str] = field(default_factory=dict)


def read_dump(dump: str) -> OptimizedProgram:
    """Parse the last module in the dump, looking through ops that build or unpack a list."""
    program = OptimizedProgram()
    varying: dict[str, list[str]] = {}
    parameters: dict[str, str] = {}
    for results, name, operands, attrs, types in _OP.findall(dump.rpartition("IRPrinting on")[2]):
        results, operands = (re.findall(r"%\w+", each) for each in (results, operands))
        attrs = {
            key: _literal(text) for key, text in _ATTRIBUTE.findall(_NUMBER_TYPE.sub("", attrs))
        }
        name = attrs.get("op_name", name)
        inputs = [value for operand in operands for value in varying.get(operand, ())]
        if name == "builtin.parameter":
            parameters[results[0]] = attrs["parameter_name"]
        elif name in ("pd_op.feed", "pd_op.data"):
            program.inputs[attrs["name"]], varying[results[0]] = results[0], results
        elif not inputs:
            continue
        elif name in ("builtin.shadow_output", "pd_op.fetch"):
            program.outputs[attrs.get("output_name") or attrs["name"]] = inputs[0]
        elif name == "builtin.split":
            varying.update(zip(results, ([value] for value in inputs), strict=True))
        elif name == "builtin.slice":
            varying[results[0]] = [inputs[attrs["index"]]]
        elif name in ("builtin.combine", "pd_op.shadow_feed"):
            varying[results[0]] = inputs
        else:
            for result, kind in zip(results, _RESULT_TYPE.findall(types), strict=True):
                tensors = {f"{result}.{i}": t for i, t in enumerate(_tensor_types(kind))}
                program.types.update(tensors)
                varying[result] = list(tensors)
            outputs = [value for result in results for value in varying[result]]
            read = [parameters[operand] for operand in operands if operand in parameters]
            program.ops.append(PaddleOp(name, inputs, outputs, attrs, read))
    return program


def _literal(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return text


def _tensor_types(text: str) -> list[TensorType]:
    return [
        TensorType(tuple(map(int, sizes.split("x")[:-1])), _DUMPED_DTYPES.get(dtype, "float32"))
        for sizes, dtype in _TENSOR_TYPE.findall(text)
    ]


def read_old_ir(serialized: bytes, types: Mapping[str, TensorType]) -> OptimizedProgram:
    """Parse Paddle 2's optimized program. `types` covers the variables that we wrote."""
    program, varying = OptimizedProgram(types=dict(types)), set()
    described = protobuf().ProgramDesc.FromString(serialized)
    for op in described.blocks[0].ops:
        operands = [value for slot in op.inputs for value in slot.arguments]
        # An op's main result comes first, whatever the order of its slots.
        slots = sorted(op.outputs, key=lambda slot: slot.parameter not in MAIN_SLOTS)
        results = [value for slot in slots for value in slot.arguments]
        inputs = [value for value in operands if value in varying]
        attrs = {attr.name: attr.ListFields()[-1][1] for attr in op.attrs}
        if op.type == "feed":
            program.inputs[results[0]] = results[0]
            varying.update(results)
        elif inputs and op.type == "fetch":
            program.outputs[inputs[0]] = inputs[0]
        elif inputs:
            outputs = [value for value in results if value not in operands]
            kernel = f"{'onednn' if attrs.get('use_mkldnn') else 'paddle'}.{op.type}"
            program.ops.append(PaddleOp(kernel, inputs, outputs, attrs, operands))
            varying.update(outputs)
    for each in program.ops:
        _set_old_types(each, program.types)
    return program


def _set_old_types(op: PaddleOp, types: dict[str, TensorType]) -> None:
    """The old IR records neither the types that its passes change nor those of new variables."""
    gives_bf16 = op.type == "quantize" or (op.is_bf16 and not op.attrs.get("force_fp32_output"))
    for value in op.outputs:
        shape = types.get(value, types[op.inputs[0]]).shape
        if gives_bf16 or value not in types:
            types[value] = TensorType(shape, "bfloat16" if gives_bf16 else "float32")
