"""Folders that are kept from one command to the next, and are only ever reused as they were made.

A seal lists a finished folder's files. What has been added since can be removed. If anything else
has changed, even through a hard link, the folder must be made again.
"""

import hashlib
import json
import os
import shutil
from collections.abc import Collection
from pathlib import Path
from typing import Any

from perfkit.files import write_atomically

_SEAL = ".seal"


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def listing(*directories: str | Path) -> dict[str, str]:
    """Describe each entry, but for git's files and bytecode, which follow from the others."""
    found, waiting = {}, [(str(each), "") for each in directories if os.path.isdir(each)]
    for folder, prefix in waiting:
        for entry in os.scandir(folder):
            is_bytecode = folder.endswith("__pycache__") and entry.name.endswith(".pyc")
            if is_bytecode or entry.name in (".git", _SEAL):
                continue
            name, stat = prefix + entry.name, entry.stat(follow_symlinks=False)
            if not entry.is_dir(follow_symlinks=False):
                found[name] = f"{stat.st_mode} {stat.st_size} {stat.st_mtime_ns}"
                continue
            waiting.append((entry.path, f"{name}/"))
            if entry.name != "__pycache__":
                found[name] = str(stat.st_mode)
    return found


def seal(directory: Path, **note: Any) -> None:
    write_atomically(directory / _SEAL, f"{json.dumps(note)}\n{json.dumps(listing(directory))}")


def unseal(directory: Path) -> None:
    (directory / _SEAL).unlink(missing_ok=True)


def note_of(directory: Path) -> dict[str, Any]:
    """What was noted with the seal. It is empty if the folder was never finished."""
    try:
        with (directory / _SEAL).open() as stream:
            return dict(json.loads(stream.readline()))
    except (FileNotFoundError, ValueError):
        return {}


def restore(directory: Path) -> list[str] | None:
    """Remove what was added, and name it. Return None if the folder cannot be restored."""
    try:
        sealed = json.loads((directory / _SEAL).read_text().partition("\n")[2])
        present = listing(directory)
        if not sealed.items() <= present.items():
            return None
        added = sorted(present.keys() - sealed.keys(), reverse=True)
        for path in (directory / name for name in added):
            (shutil.rmtree if path.is_dir() and not path.is_symlink() else os.unlink)(path)
    except (OSError, ValueError):
        return None
    (directory / _SEAL).touch()
    return added


def make_room(parent: Path, size: int, in_use: Collection[Path]) -> None:
    """Keep `size` folders, and remove those that were used longest ago or never finished."""
    others = {each for each in parent.glob("*") if each not in in_use}
    seals = sorted((at for at in parent.glob(f"*/{_SEAL}") if at.parent in others), key=_age)
    for stale in others - {each.parent for each in seals[: max(size - len(in_use), 0)]}:
        remove(stale)


def remove(directory: Path) -> None:
    unseal(directory)
    shutil.rmtree(directory, ignore_errors=True)


def _age(path: Path) -> float:
    return -path.stat().st_mtime
