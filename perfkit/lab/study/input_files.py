"""The lab's models on the user's own inputs, and their outputs as a file."""

import zipfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from perfkit.errors import PerfkitError
from perfkit.files import output_path, replacing
from perfkit.lab.models.loader import load_model
from perfkit.lab.models.model import Model
from perfkit.shipped.arrays import Arrays, InputType, Shapes
from perfkit.shipped.inputs import named_arrays, read_inputs


def loaded_samples(spec: str | Path, shapes: Shapes | None, files: Sequence[Path]) -> list[Model]:
    """Return the model on each file's inputs, or on its own if there is no file."""
    model = load_model(spec, shapes, named_arrays(files[0]) if files else None)
    return [with_input_file(model, file) for file in files] or [model]


def with_input_file(model: Model, path: str | Path | None) -> Model:
    if path is None:
        return model
    types = ((name, model.graph.types[name]) for name in model.graph.inputs)
    kinds = {name: InputType(kind.shape, kind.array_dtype) for name, kind in types}
    return replace(model, inputs=read_inputs(Path(path).expanduser(), kinds))


def arrays_path(given: str | Path, sparing: Sequence[str | Path]) -> Path:
    """Weights that a native library reads cannot be observed, so only an .npz is replaced."""
    path = output_path(given, sparing=sparing)
    if path.exists() and path.stat().st_size and path.suffix.lower() != ".npz":
        try:
            with zipfile.ZipFile(path) as archive:
                is_npz = all(name.endswith(".npy") for name in archive.namelist())
        except zipfile.BadZipFile:
            is_npz = False
        if not is_npz:
            raise PerfkitError(f"writing {path} would replace a file that is no .npz; rename it")
    return path


def save_arrays(arrays: Arrays, path: Path) -> None:
    """Write an .npz in order. `np.savez` would take a name like "file" for its own argument."""
    with replacing(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)
