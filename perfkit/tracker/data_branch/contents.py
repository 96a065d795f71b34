"""The files of a data branch, and how they are merged with a project's own."""

import json
import math
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from perfkit.files import write_atomically
from perfkit.tracker.project import Project
from perfkit.tracker.report.directory import Manifest, read_manifest, remember_incidents
from perfkit.tracker.storage.merging import merge_store
from perfkit.tracker.storage.store import Store, store_path

LABEL_FILE = "perfkit.json"
_RESULTS = "results"
_STORE = "store.sqlite"
_LINKS = "report-links.json"
# GitHub refuses a file of over 100 MB, so the store is kept in parts.
PART_BYTES = 1 << 25


class Label(BaseModel):
    """Marks a data branch, and says whose history it holds. Paths start at the checkout's root."""

    version: Literal[1]
    config: str
    results: str
    saved: dict[str, Any] | None = None
    """The configuration itself, where options made it and so no clone has it."""


def take_in(project: Project, branch: Path, base: Path) -> None:
    """Add an unpacked branch to the project. `base` is the branch as it was last taken in."""
    with (
        Store(_joined_store(branch)) as theirs,
        Store(_joined_store(base)) as before,
        Store(store_path(project.results_dir), write=True) as ours,
        ours.transaction(),  # A night holds the same lock while it writes a result.
    ):
        merge_store(ours, theirs, before)
        for name in _result_files(branch / _RESULTS):
            _merge_file(
                project.results_dir / name, branch / _RESULTS / name, base / _RESULTS / name
            )
    # With these, a new report still answers the links that notifications have sent out.
    if incidents := _links(branch).incidents:
        remember_incidents(project.reports_dir, incidents)


def give_out(project: Project, branch: Path, label: Label) -> None:
    """Add the project to an unpacked branch that it has just taken in."""
    joined = _joined_store(branch)
    with Store(joined, write=True) as theirs, Store(store_path(project.results_dir)) as ours:
        merge_store(theirs, ours, theirs)
    with joined.open("rb") as stream:
        for part in branch.glob(f"{_STORE}.*"):
            part.unlink()
        for number, content in enumerate(iter(lambda: stream.read(PART_BYTES), b"")):
            (branch / f"{_STORE}.{number:03}").write_bytes(content)
    for name in _result_files(project.results_dir):
        write_atomically(branch / _RESULTS / name, (project.results_dir / name).read_bytes())
    if incidents := read_manifest(project.reports_dir).incidents:
        links = Manifest(incidents=dict(sorted((_links(branch).incidents | incidents).items())))
        write_atomically(branch / _LINKS, links.model_dump_json())
    write_atomically(branch / LABEL_FILE, label.model_dump_json(indent=2))


def _links(branch: Path) -> Manifest:
    with suppress(FileNotFoundError, ValueError):
        return Manifest.model_validate_json((branch / _LINKS).read_bytes())
    return Manifest()


def _joined_store(branch: Path) -> Path:
    """Put the parts together, outside the branch's folder."""
    joined, parts = store_path(branch), sorted(branch.glob(f"{_STORE}.*"))
    if parts and not joined.exists():
        joined.parent.mkdir()
        with joined.open("wb") as stream:
            stream.writelines(part.read_bytes() for part in parts)
    return joined


def has_store(branch: Path) -> bool:
    return any(branch.glob(f"{_STORE}.*"))


def _result_files(folder: Path) -> list[Path]:
    files = (*folder.glob("*.json"), *folder.glob("*/*.json"))
    return [each.relative_to(folder) for each in files]


def _merge_file(path: Path, their_path: Path, base_path: Path) -> None:
    ours, before = (each.read_bytes() if each.exists() else None for each in (path, base_path))
    theirs = their_path.read_bytes()
    if ours is None or (ours == before != theirs):
        write_atomically(path, theirs)
    elif theirs not in (ours, before):
        # Only two results can be combined. The other file stays in the branch's earlier commits.
        with suppress(ValueError, KeyError, TypeError, AttributeError, IndexError):
            write_atomically(path, json.dumps(_both_results(json.loads(ours), json.loads(theirs))))


def _both_results(ours: dict[str, Any], theirs: dict[str, Any]) -> dict[str, Any]:
    """Two nights measured one commit. Where both have a value, ours counts as a rerun."""
    columns = ours["result_columns"]
    if columns != theirs["result_columns"]:
        raise ValueError
    for name, their_row in theirs["results"].items():
        our_row = ours["results"].setdefault(name, their_row)
        own, other = (dict(zip(columns, row, strict=False)) for row in (our_row, their_row))
        is_alike = all(own.get(key) == other.get(key) for key in ("params", "version"))
        if not (is_alike and own["result"] and other["result"]):
            continue
        # NaN marks the parameters that a night's --bench left out.
        count = len(own["result"])
        left_out = [
            at for at in range(count) if own["result"][at] and math.isnan(own["result"][at])
        ]
        for key, values in other.items():
            if key in ("result", "samples") or key.startswith("stats_"):
                for index in left_out if values else ():
                    own[key] = own.get(key) or [None] * count
                    own[key][index] = values[index]
        ours["results"][name] = [own.get(key) for key in columns][: max(len(own), len(other))]
    return ours
