"""What the package indexes offer, as one command sees them from its start to its end."""

import email
import logging
import os
import uuid
from collections import defaultdict
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from importlib import metadata
from typing import Any, NamedTuple

from packaging.utils import canonicalize_version, parse_wheel_filename
from packaging.version import Version

from perfkit.tracker.builds.packages import identify, is_direct, requirement, sha256
from perfkit.tracker.builds.pip_settings import PipSettings
from perfkit.tracker.builds.shelf import digest

# Most packages are missing from some index. If that matters, the installer will say so.
logging.getLogger("unearth").setLevel(logging.CRITICAL)

Packages = Iterable[tuple[str, str]]


class _Listing(NamedTuple):
    links: dict[str, list[Any]]
    """The files of each version, in the order in which uv prefers their sources."""
    digest: str


class Index:
    def __init__(self, settings: PipSettings) -> None:
        self.settings = settings
        self.held_back: list[str] = []
        """Constraints against the releases that appeared while this command ran."""
        self._late: set[str] = set()
        self._seen: dict[str, _Listing] = {}
        self._command = uuid.uuid4().hex
        """This stands for a package that no index lists, and that may be another next time."""

    def releases(self, name: str, series: str) -> list[str]:
        """List the versions for a Python such as 3.11, oldest first. Yanked ones count."""
        files = self._find(name, tuple(map(int, series.split("."))))
        return list(map(str, sorted({Version(each.version) for each in files})))

    def offers(self, packages: Packages) -> str:
        """Digest the files on offer. While that stays the same, so does any installer's choice."""
        packages = sorted(packages)
        unseen = sorted({name for name, at in packages if not is_direct(at)} - self._seen.keys())
        with ThreadPoolExecutor(8) as pool:
            self._seen |= zip(unseen, pool.map(self._list, unseen), strict=True)
        return digest(
            [self._seen[at[0]].digest if self._links(*at) else self._command for at in packages]
        )

    def hold_back(self, packages: Packages) -> list[str]:
        """Name the packages that are newer than this command, unless they are held back already."""
        late = {
            f"{name}!={package}"
            for name, package in packages
            if not is_direct(package) and self._seen[name].links and not self._links(name, package)
            if canonicalize_version(package) in self._list(name).links
        } - self._late
        self._late |= late
        self.held_back += sorted(late)
        return sorted(late)

    def accept(self, late: list[str]) -> None:
        self.held_back = [each for each in self.held_back if each not in late]

    def identify(self, name: str, installed: metadata.Distribution) -> str:
        """Add the hash of the file that a package came from, which installers do not record."""
        package = identify(installed)
        tags = email.message_from_string(installed.read_text("WHEEL") or "").get_all("Tag", [])
        links = self._links(name, package)

        def fits(link: Any) -> bool:
            return any(str(each) in tags for each in parse_wheel_filename(link.filename)[3])

        fitting = [each for each in links if each.is_wheel and fits(each)]
        chosen = (fitting or [each for each in links if not each.is_wheel])[:1]
        return " ".join([package, *filter(None, map(_origin, chosen))])

    def requirement(self, name: str, package: str) -> str:
        """Ask for a recorded file by its URL, since uv would take a later build of its version."""
        version, _, origin = package.partition(" ")
        self.offers([(name, version)] if origin.startswith("sha256:") else [])
        for link in self._links(name, version):
            if _origin(link) == origin:
                return f"{name} @ {link.url_without_fragment}#{origin.replace(':', '=')}"
        return requirement(name, package)

    def _links(self, name: str, version: str) -> list[Any]:
        links = self._seen[name].links if name in self._seen else {}
        return links.get(canonicalize_version(version), [])

    def _list(self, name: str) -> _Listing:
        links, files = defaultdict(list), self._find(name)
        for each in files:
            links[canonicalize_version(each.version)].append(each.link)
        return _Listing(dict(links), digest(sorted(_describe(each.link) for each in files)))

    def _find(self, name: str, python: tuple[int, ...] | None = None) -> list[Any]:
        import httpx2
        from unearth import PackageFinder, TargetPython

        finder = PackageFinder(
            self._session,
            find_links=self.settings.links,
            target_python=TargetPython(python),
            ignore_compatibility=python is None,
            respect_source_order=True,
        )
        for url in self.settings.indexes:
            finder.add_index_url(url)
        try:
            return list(finder.find_all_packages(name, allow_yanked=True))
        except (httpx2.HTTPError, ValueError):
            return []

    @cached_property
    def _session(self) -> Any:
        import httpx2
        from unearth.auth import MultiDomainBasicAuth
        from unearth.fetchers import PyPIClient

        given, trust = self.settings, httpx2.create_ssl_context()
        for path in given["cert"]:
            trust.load_verify_locations(**{"capath" if os.path.isdir(path) else "cafile": path})
        for path in given["client-cert"]:
            trust.load_cert_chain(path)
        return PyPIClient(
            trusted_hosts=given["trusted-host"],
            verify=trust,
            proxy="".join(given["proxy"]) or None,
            timeout=float("".join(given["timeout"]) or 15),
            follow_redirects=True,
            auth=MultiDomainBasicAuth(prompting=False, index_urls=given.indexes),
        )


def _origin(link: Any) -> str | None:
    if stated := (link.hash_option or {}).get("sha256"):
        return f"sha256:{stated[0]}"
    return f"sha256:{sha256(link.file_path)}" if link.is_file and link.file_path.exists() else None


def _describe(link: Any) -> str:
    """A URL may be signed anew each time, so it does not tell one file from another."""
    stat = link.file_path.stat() if link.is_file and link.file_path.exists() else None
    return f"{link.filename} {link.is_yanked} {link.hash_option} {stat and stat.st_mtime_ns}"
