"""Writes the JSON graph format."""

import json
from pathlib import Path
from typing import Any

from perfkit.errors import PerfkitError
from perfkit.files import write_atomically
from perfkit.lab.importers.json_graph import MAX_FILE_BYTES
from perfkit.lab.ir.graph import Array, Graph
from perfkit.lab.ir.names import Names


def save_json_graph(graph: Graph, path: Path) -> None:
    """Write one input, weight or op to a line, so that people can read it and git can diff it."""
    sections = []
    for key, content in graph_to_json(graph).items():
        if key == "ops":
            text = "[" + ",".join(f"\n  {json.dumps(op)}" for op in content) + "]"
        elif key in ("inputs", "weights"):
            lines = (f"\n  {json.dumps(name)}: {json.dumps(it)}" for name, it in content.items())
            text = "{" + ",".join(lines) + "}"
        else:
            text = json.dumps(content)
        sections.append(f'"{key}": {text}')
    whole = "{" + ",\n ".join(sections) + "}\n"
    if len(whole) > MAX_FILE_BYTES:
        raise PerfkitError(
            f"{path} would be over {MAX_FILE_BYTES // 2**20} MiB, which is too large to read back; "
            "share the model itself"
        )
    write_atomically(path, whole)


def graph_to_json(graph: Graph) -> dict[str, Any]:
    names = Names([*graph.inputs, *graph.weights])
    renamed = {value: value for value in (*graph.inputs, *graph.weights)}
    ops = []
    for node in graph.nodes:
        if node.op == "aten":
            raise node.error("an opaque ATen call cannot be written as JSON; export to ONNX")
        name = names.fresh(node.name)
        for index, value in enumerate(node.outputs):
            renamed[value] = name if len(node.outputs) == 1 else f"{name}:{index}"
        inputs = [renamed[value] for value in node.inputs]
        ops.append({"name": name, "op": node.op, "inputs": inputs, "attrs": dict(node.attrs)})
    weights = {
        name: {**_type(graph, name), "values": _flat(array)}
        for name, array in graph.weights.items()
    }
    outputs = {name: renamed[value] for name, value in graph.outputs.items()}
    return {
        "version": 1,
        "inputs": {name: _type(graph, name) for name in graph.inputs},
        "weights": weights,
        "ops": ops,
        "outputs": list(outputs) if list(outputs) == list(outputs.values()) else outputs,
    }


def _type(graph: Graph, value: str) -> dict[str, Any]:
    return {"shape": list(graph.types[value].shape), "dtype": graph.types[value].dtype}


def _flat(array: Array) -> list[Any]:
    numbers: list[Any] = array.reshape(-1).tolist()
    return [str(number) for number in numbers] if array.dtype.kind == "c" else numbers
