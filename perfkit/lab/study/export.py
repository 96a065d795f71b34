"""Writes a variant of a model, with its placement, for other runtimes to load."""

import os
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from perfkit.errors import PerfkitError
from perfkit.files import output_path, write_atomically
from perfkit.lab.engines.openvino import save_ir
from perfkit.lab.exporters.onnx_model import OPSET, followed_by, to_onnx
from perfkit.lab.ir.tensor_type import Shapes
from perfkit.lab.models.loader import load_model
from perfkit.lab.passes.conversions import count_conversions
from perfkit.lab.passes.pipeline import apply_variant
from perfkit.lab.passes.placement import count_bf16_ops
from perfkit.lab.passes.variant import parse_variant
from perfkit.lab.study.notes import model_notes
from perfkit.lab.study.sparing import sparing_reads


@dataclass(frozen=True)
class ExportResult:
    """`files` has `out`, and for OpenVINO's IR the weights beside it."""

    model: str
    variant: str
    format: Literal["onnx", "openvino"]
    out: str
    files: tuple[str, ...]
    bf16_ops: int
    conversions: int
    notes: tuple[str, ...]


def export(
    model: str | Path,
    *,
    out: str | Path,
    variant: str | Path = "bf16",
    shapes: Shapes | None = None,
    fuse: bool = True,
) -> ExportResult:
    """`out` ends in `.onnx`, or in `.xml` for OpenVINO's IR."""
    chosen, out = parse_variant(variant), output_path(out, sparing=[model, variant])
    is_ir = out.suffix == ".xml"
    if not is_ir and out.suffix.lower() != ".onnx":
        raise PerfkitError(f"cannot export to {out}; end its name in .onnx, or .xml for OpenVINO")
    files = (
        [out, output_path(out.with_suffix(".bin"), sparing=[model, variant])] if is_ir else [out]
    )
    with sparing_reads(*files):
        loaded = load_model(model, shapes)
    graph, target = apply_variant(loaded.graph, chosen, fuse=fuse), "OpenVINO" if is_ir else "ONNX"
    rest = loaded.post_processing
    proto = (
        followed_by(graph, rest.for_opset(OPSET), target) if rest else to_onnx(graph, target).proto
    )
    if is_ir:
        _write_ir(proto.SerializeToString(), files)
    else:
        write_atomically(out, proto.SerializeToString())
    notes = [] if rest else list(model_notes(str(model), loaded))
    if graph.nodes_of("reorder"):
        notes.append("the variant's reorders are left out, since a file has no layouts")
    return ExportResult(
        model=str(model),
        variant=chosen.name,
        format="openvino" if is_ir else "onnx",
        out=str(out),
        files=tuple(map(str, files)),
        bf16_ops=count_bf16_ops(graph),
        conversions=count_conversions(graph),
        notes=tuple(notes),
    )


def _write_ir(onnx_model: bytes, files: list[Path]) -> None:
    """The weights move into place first, so that the model never names weights that are missing."""
    folder = files[0].parent
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".", dir=folder) as scratch:
        save_ir(onnx_model, Path(scratch, "model.xml"))
        for file in reversed(files):
            os.replace(Path(scratch, "model").with_suffix(file.suffix), file)
