"""A package as it is recorded, compared and installed again: `VERSION` or `VERSION ORIGIN`.

The origin is `sha256:…` for a file from an index, and otherwise a URL with its commit or hash.
"""

import hashlib
import json
import re
from collections.abc import Mapping
from importlib import metadata
from pathlib import Path

from perfkit.tracker.builds.interpreter import installed_from, version_of
from perfkit.tracker.storage.records import PackageChange

# ssh's usual user is no secret, and git needs it.
_CREDENTIALS = re.compile(r"(?<=://)(?!git@)[^/]*@|\?.*")


def identify(installed: metadata.Distribution) -> str:
    """Give the version, and the URL if the package was installed from one."""
    direct = json.loads(installed.read_text("direct_url.json") or "{}")
    if "url" not in direct:
        return version_of(installed)
    url, parts = _CREDENTIALS.sub("", direct["url"]), direct.get("archive_info", {}).get("hashes")
    if vcs := direct.get("vcs_info"):
        url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
    elif (path := installed_from(installed)) and path.is_file():
        parts = parts or {"sha256": sha256(path)}
    parts = {"sha256": (parts or {}).get("sha256"), "subdirectory": direct.get("subdirectory")}
    fragment = "&".join(f"{key}={text}" for key, text in parts.items() if text)
    return f"{version_of(installed)} {url}#{fragment}".removesuffix("#")


def is_direct(package: str | None) -> bool:
    return "://" in (package or "")


def requirement(name: str, package: str) -> str:
    """Ask for this very package. `==1.0` would also take 1.0+local."""
    version, _, origin = package.partition(" ")
    if is_direct(origin):
        return f"{name} @ {origin}"
    return f"{name}==={version}" + (origin and f" --hash={origin}")


def package_changes(before: Mapping[str, str], after: Mapping[str, str]) -> list[PackageChange]:
    """List what differs. An origin that was not recorded is taken to be the other side's."""
    changes = []
    for name in sorted({*before, *after}) if before != after else ():
        old, new = (side.get(name, "-").split(" ") for side in (before, after))
        if any(ours != theirs for ours, theirs in zip(old, new, strict=False)):
            # Where the versions differ, the hashes tell a reader nothing more.
            shown = (
                at if old[0] == new[0] or is_direct(at) else at and at.partition(" ")[0]
                for at in (before.get(name), after.get(name))
            )
            changes.append(PackageChange(name=name, before=next(shown), after=next(shown)))
    return changes


def sha256(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
