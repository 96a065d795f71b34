"""The output directory, which the report may share with files that are not its own."""

import json
import os
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Literal

from filelock import FileLock
from pydantic import BaseModel, ValidationError

from perfkit.errors import PerfkitError
from perfkit.files import ignored_directory, write_atomically
from perfkit.tracker.health import Notice
from perfkit.tracker.report.links import IncidentLink
from perfkit.tracker.report.markdown_text import markdown_text

INDEX = "index.html"
OUTDATED = "data/outdated.js"
_BOOKKEEPING = ".perfkit-report"
_SIGNATURE = b'<meta name="generator" content="perfkit">'


class Manifest(BaseModel):
    """The files that the report has written, and so may replace and delete."""

    version: Literal[1] = 1
    files: set[str] = set()
    incidents: dict[str, IncidentLink] = {}
    """What each incident's page was about, by which a later report keeps its link alive."""
    environments: set[tuple[str, str, str]] = set()
    """A machine, the environment that a series' id was made from, and a later name of that."""


def replace_report(
    out: Path, files: Iterable[tuple[str, bytes]], links: Manifest | None = None
) -> Path:
    """Build every file aside, then move each into place. A failed build changes nothing."""
    if out.exists() and not out.is_dir():
        raise PerfkitError(f"{out} is a file; give --out a directory")
    bookkeeping = ignored_directory(out / _BOOKKEEPING)
    staging = bookkeeping / "staging"
    with FileLock(bookkeeping / "lock"):
        try:
            staged = {"files": _stage(files, staging)}
            _install((links or Manifest()).model_copy(update=staged), staging, out)
        finally:
            shutil.rmtree(staging, ignore_errors=True)
    return out / INDEX


def _stage(files: Iterable[tuple[str, bytes]], staging: Path) -> set[str]:
    names = set()
    for name, content in files:
        (staging / name).parent.mkdir(parents=True, exist_ok=True)
        (staging / name).write_bytes(content)
        names.add(name)
    return names


def _install(new: Manifest, staging: Path, out: Path) -> None:
    manifest = out / _BOOKKEEPING / "manifest.json"
    earlier, names = read_manifest(out).files, new.files
    # A copied report often loses its hidden manifest; its front page still says whose it is.
    if earlier or not _is_signed(out / INDEX):
        _refuse_to_overwrite(out, names - earlier)
    # Listed before they arrive, so that a kill in between leaves no file without an owner.
    write_atomically(manifest, new.model_copy(update={"files": earlier | names}).model_dump_json())
    # A page must not arrive before what it links to.
    for name in sorted(names, key=lambda name: (name == INDEX, "/" not in name, name)):
        (out / name).parent.mkdir(exist_ok=True)
        os.replace(staging / name, out / name)
    for name in earlier - names:
        _remove(out / name, out)
    write_atomically(manifest, new.model_dump_json())


def read_manifest(out: Path) -> Manifest:
    try:
        return Manifest.model_validate_json((out / _BOOKKEEPING / "manifest.json").read_bytes())
    except (FileNotFoundError, NotADirectoryError, ValidationError):
        return Manifest()


def remember_incidents(out: Path, incidents: dict[str, IncidentLink]) -> None:
    """Learn of the pages that a report elsewhere has had."""
    with FileLock(ignored_directory(out / _BOOKKEEPING) / "lock"):
        manifest = read_manifest(out)
        manifest.incidents = incidents | manifest.incidents
        write_atomically(out / _BOOKKEEPING / "manifest.json", manifest.model_dump_json())


def _mark(out: Path, fields: dict[str, object], markdown: str) -> None:
    """Put a notice on the pages and the summary of a report, until it is next built.

    One that cannot be written is left as it is.
    """
    with suppress(OSError):
        if OUTDATED not in read_manifest(out).files:
            return
        notice = json.dumps(fields).replace("<", "\\u003c")
        line = f"perfkitData.outdated.push({notice});\n"
        with FileLock(out / _BOOKKEEPING / "lock"):
            if line not in (script := (out / OUTDATED).read_text("utf-8")):
                write_atomically(out / OUTDATED, script + line)
                summary = (out / "summary.md").read_text("utf-8")
                write_atomically(out / "summary.md", f"> **{markdown}**\n\n{summary}")


def mark_triaged(out: Path) -> None:
    text = "Decisions have been made since this report was built; run perfkit report."
    _mark(out, {"text": text}, text)


def mark_stopped(out: Path, notice: Notice, meanwhile: str = "") -> None:
    """Say that a machine has stopped, from the notice's time on. `meanwhile` holds till then."""
    times = {"after": notice.shown_after, "meanwhile": meanwhile}
    _mark(
        out,
        {"text": str(notice), "machine": notice.machine, **times},
        meanwhile or markdown_text(str(notice)),
    )


def _is_signed(page: Path) -> bool:
    return page.is_file() and _SIGNATURE in page.read_bytes()


def _refuse_to_overwrite(out: Path, names: set[str]) -> None:
    if taken := sorted(name for name in names if (out / name).exists()):
        raise PerfkitError(
            f"{out / taken[0]} was not written by perfkit, and the report would replace it; "
            "move it away, or choose another directory with --out"
        )


def _remove(path: Path, out: Path) -> None:
    if path.parent.resolve().is_relative_to(out.resolve()):
        path.unlink(missing_ok=True)
        with suppress(OSError):  # The folder goes only once it is empty.
            path.parent.rmdir()
