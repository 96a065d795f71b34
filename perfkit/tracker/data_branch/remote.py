"""A branch of a checkout's `origin`, read and written through a private repository."""

from pathlib import Path
from tempfile import TemporaryDirectory

from perfkit.files import ignored_directory
from perfkit.tracker.builds.staging import as_variables, fetch_settings
from perfkit.tracker.git import GitError, Repository, git
from perfkit.tracker.project import OWN_FOLDER

# The user's own settings must not filter the files, or let the branch plant a link.
_PLAIN_FILES = [
    ("core.autocrlf", "false"),
    ("core.attributesFile", "/dev/null"),
    ("core.symlinks", "false"),
    ("core.hooksPath", "/dev/null"),
    ("user.name", "perfkit"),
    ("user.email", "perfkit@localhost"),
]
_ACCESS = ("remote.origin.url", "remote.origin.pushurl", "url.", "http.", "credential.", "core.ssh")


class RemoteBranch:
    """The user's repository lends its address and credentials, and is not written to."""

    def __init__(self, checkout: Repository, name: str) -> None:
        self.path = ignored_directory(checkout.path / OWN_FOLDER) / "data.git"
        self._ref, self._met = f"refs/heads/{name}", f"refs/met/{name}"
        try:
            git(checkout.path, "check-ref-format", self._ref)
        except GitError:
            raise GitError(f"{name!r} cannot name a branch; choose another") from None
        access = [each for each in fetch_settings(checkout) if each[0].startswith(_ACCESS)]
        self._variables = as_variables([*access, *_PLAIN_FILES])
        hashing = git(checkout.path, "rev-parse", "--show-object-format").strip()
        options = ("--quiet", "--bare", "--template=", f"--object-format={hashing}")
        git(self.path.parent, "init", *options, self.path.name)

    def fetch(self) -> str | None:
        """The newest commit. None only if the remote has answered that it has no such branch."""
        if self._ref not in self._git("ls-remote", "origin", self._ref).split():
            return None
        self._git("fetch", "--depth=1", "--no-tags", "origin", f"+{self._ref}:{self._ref}")
        return Repository(self.path).resolve(self._ref)

    @property
    def last_met(self) -> str | None:
        """The newest commit whose contents this checkout has taken in."""
        return Repository(self.path).find(self._met)

    def mark_met(self, commit: str) -> None:
        self._git("update-ref", self._met, commit)

    def read(self, commit: str, name: str) -> str | None:
        is_there = self._git("ls-tree", commit, "--", name)
        return self._git("cat-file", "blob", f"{commit}:{name}") if is_there else None

    def unpack(self, commit: str | None, folder: Path) -> Path:
        folder.mkdir()
        if commit:
            self._in_tree(folder, ("read-tree", "--reset", "-u", commit))
        return folder

    def commit(self, folder: Path, parent: str | None, message: str) -> str:
        """Returns the parent itself if the folder holds nothing new."""
        tree = self._in_tree(folder, ("add", "--all", "--force"), ("write-tree",))
        if parent and tree == self._git("rev-parse", f"{parent}^{{tree}}").strip():
            return parent
        parents = ("-p", parent) if parent else ()
        return self._git("commit-tree", "--no-gpg-sign", *parents, "-m", message, tree).strip()

    def push(self, commit: str) -> None:
        """Never forced, so it fails if another has pushed since the commit's parent."""
        self._git("push", "--no-signed", "origin", f"{commit}:{self._ref}")

    def _in_tree(self, folder: Path, *commands: tuple[str, ...]) -> str:
        with TemporaryDirectory(dir=self.path) as scratch:
            variables = self._variables | {
                "GIT_DIR": str(self.path),
                "GIT_WORK_TREE": str(folder),
                "GIT_INDEX_FILE": f"{scratch}/index",
            }
            return [git(folder, *each, variables=variables) for each in commands][-1].strip()

    def _git(self, *args: str) -> str:
        return git(self.path, *args, variables=self._variables)
