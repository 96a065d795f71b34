"""The placement file: a precision for each node of a model as it was imported.

It names no fused node and leans on no rule, so it means the same whatever a release fuses.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, ValidationError

from perfkit.errors import PerfkitError
from perfkit.files import write_atomically
from perfkit.json_text import parse_json
from perfkit.lab.ir.graph import Precision

VERSION = 1
MAX_FILE_BYTES = 64 * 2**20


class NewerPlacement(PerfkitError):
    """The placement file is from a later release."""


@dataclass(frozen=True, eq=False)
class Placement:
    name: str
    precisions: Mapping[str, Precision]


class _PlacementDocument(BaseModel):
    model_config = ConfigDict(extra="forbid")

    version: Literal[1]
    tuned: dict[str, Any] = {}  # For people to read; nothing depends on it.
    nodes: dict[str, Precision]


def write_placement(path: Path, precisions: Mapping[str, Precision], tuned: dict[str, Any]) -> None:
    document = {"version": VERSION, "tuned": tuned, "nodes": dict(precisions)}
    write_atomically(path, json.dumps(document, indent=2) + "\n")


def read_placement(path: Path) -> Placement:
    source = path.expanduser()
    if not source.is_file():
        raise PerfkitError(f"there is no placement file {source.absolute()}; check the path")
    if source.stat().st_size > MAX_FILE_BYTES:
        raise PerfkitError(f"{path} is over 64 MiB, so it is no placement file; check the path")
    try:
        data = parse_json(source.read_bytes())
        return Placement(str(path), _PlacementDocument.model_validate(data).nodes)
    except ValidationError as error:
        raise _refusal(path, error, data) from None
    except (ValueError, RecursionError) as error:
        raise PerfkitError(
            f"{path} is not a valid placement file ({error}); mend it there, or tune again"
        ) from None


def _refusal(path: Path, error: ValidationError, data: Any) -> PerfkitError:
    first = error.errors()[0]
    match first["loc"], first["input"]:
        case ("version",), int(version) if version > VERSION:
            return NewerPlacement(f"{path} is a placement of version {version}; upgrade perfkit")
        case ("nodes", name), given:
            return PerfkitError(f'{path}: node {name!r} is {given!r:.40}; write "fp32" or "bf16"')
        case (key,), _ if "nodes" in data:
            return PerfkitError(f"{path}: {key!r}: {first['msg']}; mend it there, or tune again")
    return PerfkitError(f"{path} is not a placement file; give one that `perfkit tune` wrote")
