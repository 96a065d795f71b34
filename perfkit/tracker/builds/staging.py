"""Private repositories that borrow the user's objects, so that theirs is only ever read."""

import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from perfkit.errors import PerfkitError
from perfkit.files import ignored_directory
from perfkit.tracker.builds.work_dir import claim_work_dir
from perfkit.tracker.git import GitError, Repository, git, git_bytes
from perfkit.tracker.project import Project
from perfkit.tracker.secrets import without_credentials

# With a fixed author and date, the same working tree is the same commit, and its build is cached.
SNAPSHOT_IDENTITY = {
    f"GIT_{role}_{field}": value
    for role in ("AUTHOR", "COMMITTER")
    for field, value in [("NAME", "perfkit"), ("EMAIL", ""), ("DATE", "2000-01-01T00:00:00Z")]
}
# These settings let git fetch what a partial clone, Git LFS or a submodule lacks.
_FETCH_SETTINGS = ("remote.", "url.", "http.", "credential.", "lfs.", "filter.", "core.sshcommand")
_PUBLIC_SETTINGS = re.compile(r"filter\..*|remote\..*\.(fetch|promisor|partialclonefilter)")
_RECENT_COMMITS = "1000"


class SubmoduleError(Exception):
    """A submodule cannot be fetched. Unlike other failures of git, the commit may be at fault."""


@dataclass(frozen=True)
class StagingRepository(Repository):
    """A repository that holds every commit to be measured, and snapshots of the working tree."""

    source: Repository
    """The configuration's `repo`, or our mirror of it."""
    working_tree: Repository | None
    """The user's checkout of the project, if there is one."""

    def resolve(self, ref: str) -> str:
        """Read a name as git would in the user's checkout, and then as the source does."""
        return (self.working_tree and self.working_tree.find(ref)) or self.source.resolve(ref)

    def snapshot(self, outputs: list[Path]) -> str:
        """Commit the working tree here, with its edits and new files but not the `outputs`."""
        if self.working_tree is None:
            raise GitError(
                f'"repo" is not a working tree but {self.source.path}; name the HEAD to compare'
            )
        return self._snapshot(self.working_tree, outputs)

    def check_out(self, commit: str, directory: Path, *, clean: bool = True) -> None:
        """Make the directory hold the commit and its submodules, and if `clean`, nothing else."""
        try:
            self._check_out(commit, directory, self.source, clean)
        except GitError:
            # An earlier checkout may have been killed half way.
            shutil.rmtree(directory, ignore_errors=True)
            try:
                self._check_out(commit, directory, self.source)
            except GitError as error:
                raise GitError(
                    f"{commit[:8]} cannot be checked out: {str(error).splitlines()[-1]}; check the "
                    "disk and, for a partial clone or Git LFS, that the remote can be reached"
                ) from None

    def _check_out(
        self, commit: str, directory: Path, source: Repository | None, clean: bool = True
    ) -> None:
        _borrow(directory, [self.path / "objects", *_alternates(self)], self.path)
        lent = _lend_settings(directory, source)
        if not clean:
            # git would otherwise write again each file whose times alone have changed.
            git(directory, "update-index", "-q", "--refresh")
        options = ("--force", "--detach", "--no-recurse-submodules")
        git(directory, "checkout", *options, commit, variables=as_variables(lent))
        if clean:
            git(directory, "clean", "-ffdxq")
        for path, linked in _submodules(directory):
            is_here = self.find(linked) is not None
            if clean or is_here != (directory / path / ".git").is_dir():
                shutil.rmtree(directory / path, ignore_errors=True)
            if is_here:
                lender = source and Repository.at(source.path / path)
                self._check_out(linked, directory / path, lender, clean)
            else:
                # The other settings are not for a submodule's host.
                rewrites = as_variables([each for each in lent if each[0].startswith("url.")])
                _fetch_submodule(directory, path, source, rewrites)

    def _snapshot(self, tree: Repository, outputs: list[Path]) -> str:
        with tempfile.TemporaryDirectory(dir=self.path) as scratch:
            private = SNAPSHOT_IDENTITY | {
                "GIT_INDEX_FILE": str(shutil.copy2(tree.git_path("index"), scratch)),
                "GIT_OBJECT_DIRECTORY": str(self.path / "objects"),
            }

            def run(*args: str, stdin: bytes = b"") -> bytes:
                options = ("-c", "core.splitIndex=false")
                return git_bytes(tree.path, *options, *args, stdin=stdin, variables=private)

            # These marks hide edits from git. A sparse checkout's absent files keep theirs.
            listed = run("ls-files", "-z", "-v").split(b"\0")[:-1]
            marked = (each[2:] for each in listed if each[:1] in b"hsS")
            present = [each for each in marked if os.path.lexists(tree.path / os.fsdecode(each))]
            for unmark in ("--no-assume-unchanged", "--no-skip-worktree") if present else ():
                run("update-index", unmark, "-z", "--stdin", stdin=b"\0".join([*present, b""]))
            run("add", "--update")
            inside = [each for each in outputs if each.is_relative_to(tree.path)]
            excluded = [f"--exclude=/{each.relative_to(tree.path)}/" for each in inside]
            new = run("ls-files", "-z", "--others", "--exclude-standard", *excluded)
            run("update-index", "--add", "-z", "--stdin", stdin=new)
            for path, submodule in _checked_out_submodules(tree):
                if git(submodule.path, "status", "--porcelain", "--untracked-files=normal"):
                    edited = self._snapshot(submodule, outputs)
                    run("update-index", "--add", "--cacheinfo", "160000", edited, path)
            options = ("--no-gpg-sign", "-p", "HEAD", "-m", "Working tree")
            return run("commit-tree", *options, run("write-tree").decode().strip()).decode().strip()


def open_staging(project: Project) -> StagingRepository:
    claim_work_dir(project)
    source = _source_repository(project)
    tree = source if source.has_working_tree else _checkout_around(project.root, source)
    lenders = [source, *(_with_submodules(tree) if tree else ())]
    objects = list(dict.fromkeys(each.git_path("objects") for each in lenders))
    path = project.work_dir / "staging.git"
    shutil.rmtree(path, ignore_errors=True)
    _borrow(path, objects, None)
    # A partial clone's files are fetched when they are first read, by the user's own settings.
    git(path, "config", "include.path", str(source.git_path("config")))
    git(path, "config", "--add", "core.bare", "true")
    refs = git_bytes(source.path, "for-each-ref", "--format=%(objectname) %(refname)")
    (path / "packed-refs").write_bytes(refs)
    ends = _history_ends(source)
    if tree and tree != source:
        ends += [each for each in _history_ends(tree) if not source.find(each)]
    if ends:
        (path / "shallow").write_text("".join(f"{each}\n" for each in ends))
    return StagingRepository(path, source, tree)


def _source_repository(project: Project) -> Repository:
    """Find the project's repository. One that is given as a URL is mirrored and fetched."""
    location = project.config.repo
    if local := Repository.at(project.root / location):
        return local
    if ":" not in location:
        raise PerfkitError(
            f"{(project.root / location).resolve()} is not a git repository; "
            f'correct "repo" in {project.config_path.name}'
        )
    public = without_credentials(location)
    signed_in = as_variables([(f"url.{location}.insteadOf", public)])
    if mirror := Repository.at(project.mirror_dir):
        git(mirror.path, "config", "remote.origin.url", public)
        git(mirror.path, "fetch", "--prune", "origin", variables=signed_in)
        return mirror
    partial = ignored_directory(project.state_dir) / "mirror.partial"
    shutil.rmtree(partial, ignore_errors=True)
    git(project.state_dir, "clone", "--mirror", "--", public, str(partial), variables=signed_in)
    return Repository(partial.rename(project.mirror_dir))


def _checkout_around(directory: Path, source: Repository) -> Repository | None:
    """Find the checkout that holds the directory, if it shares history with the source."""
    with suppress(GitError):
        tree = Repository(Path(git(directory, "rev-parse", "--show-toplevel")[:-1]).resolve())
        recent = git(tree.path, "rev-list", "-n", _RECENT_COMMITS, "HEAD", "--").split()
        for end in _history_ends(tree):
            # A shallow clone hides these parents from every other command.
            header = git(tree.path, "cat-file", "commit", end).partition("\n\n")[0]
            recent += [line[7:] for line in header.split("\n") if line.startswith("parent ")]
        return tree if source.commits(recent) else None
    return None


def _borrow(path: Path, objects: list[Path], refs: Path | None) -> None:
    """Make or refresh a repository that reads the `objects`. It is bare unless it takes `refs`."""
    git_dir = path / ".git" if refs else path
    (git_dir / "objects/info").mkdir(parents=True, exist_ok=True)
    (git_dir / "objects/info/alternates").write_bytes(b"".join(bytes(at) + b"\n" for at in objects))
    # git would read the refs before it knows their kind of hash.
    for name in ("config", "packed-refs", "shallow"):
        (git_dir / name).unlink(missing_ok=True)
    hashing = git(objects[0].parent, "rev-parse", "--show-object-format").strip()
    options = [
        "--quiet",
        "--template=",
        f"--object-format={hashing}",
        *([] if refs else ["--bare"]),
    ]
    git(path, "init", *options, variables={"GIT_DEFAULT_REF_FORMAT": "files"})
    # Builds often take their version from the tags.
    for name in ("packed-refs", "shallow") if refs else ():
        if refs and (refs / name).exists():
            shutil.copy(refs / name, git_dir)
    git(path, "config", "core.hooksPath", str(git_dir / "hooks"))


def _lend_settings(checkout: Path, source: Repository | None) -> list[tuple[str, str]]:
    """Let git fetch as the user's does. Return, and do not write, what may hold a credential."""
    settings = []
    for key, value in fetch_settings(source) if source else ():
        if key.startswith("remote.") and key.endswith(".url"):
            git(checkout, "config", "--add", key, public := without_credentials(value))
            if public != value:
                # A submodule's relative URL leads to the same host.
                hosts = ("/".join(each.split("/")[:3]) + "/" for each in (value, public))
                settings.append((f"url.{next(hosts)}.insteadOf", next(hosts)))
        elif _PUBLIC_SETTINGS.fullmatch(key):
            git(checkout, "config", "--add", key, value)
        else:
            settings.append((key, value))
    return settings


def as_variables(settings: list[tuple[str, str]]) -> dict[str, str]:
    """Pass settings as `git -c` does to its children, and not on a command line, which ps shows."""
    quoted = ("'" + f"{key}={value}".replace("'", "'\\''") + "'" for key, value in settings)
    given = os.environ.get("GIT_CONFIG_PARAMETERS", "")
    return {"GIT_CONFIG_PARAMETERS": " ".join(filter(None, [given, *quoted]))}


def fetch_settings(source: Repository) -> Iterator[tuple[str, str]]:
    listed = git(source.path, "config", "--local", "--includes", "--null", "--list").split("\0")
    settings = [entry.partition("\n")[::2] for entry in listed if entry.startswith(_FETCH_SETTINGS)]
    if "remote.origin.url" not in dict(settings):
        yield "remote.origin.url", str(source.path)
    for key, value in settings:
        is_relative = key.endswith(".url") and value.startswith(".")
        yield key, str(source.path / value) if is_relative else value


def _fetch_submodule(
    directory: Path, path: str, source: Repository | None, lent: dict[str, str]
) -> None:
    """A relative URL starts from the user's remote, or else from their repository, as under asv."""
    command = ["-c", "protocol.file.allow=always", "submodule", "update", "--init", "--recursive"]
    for origin in ([], ["-c", f"remote.origin.url={source.path}"] if source else []):
        try:
            git(directory, *origin, *command, "--force", "--", path, variables=lent)
            return
        except GitError as error:
            reason = str(error).rpartition("\n")[2]
            with suppress(GitError):
                git(directory, "submodule", "deinit", "--force", "--", path)
    raise SubmoduleError(f"the submodule {path} cannot be fetched: {reason}")


def _submodules(tree: Path) -> list[tuple[str, str]]:
    """List the path and the commit of each submodule in the index."""
    if not (tree / ".gitmodules").exists():
        return []
    entries = git_bytes(tree, "ls-files", "--stage", "-z").split(b"\0")
    links = (os.fsdecode(each).split("\t", 1) for each in entries if each.startswith(b"160000 "))
    return [(path, fields.split()[1]) for fields, path in links]


def _checked_out_submodules(tree: Repository) -> Iterator[tuple[str, Repository]]:
    for path, _ in _submodules(tree.path):
        if (tree.path / path / ".git").exists():
            yield path, Repository(tree.path / path)


def _with_submodules(tree: Repository) -> Iterator[Repository]:
    yield tree
    for _, submodule in _checked_out_submodules(tree):
        yield from _with_submodules(submodule)


def _alternates(repository: Repository) -> list[Path]:
    """Git LFS finds its files beside these, but does not follow a chain of them as git does."""
    listed = (repository.path / "objects/info/alternates").read_bytes().splitlines()
    return [Path(os.fsdecode(each)) for each in listed]


def _history_ends(repository: Repository) -> list[str]:
    shallow = repository.git_path("shallow")
    return shallow.read_text().split() if shallow.exists() else []
