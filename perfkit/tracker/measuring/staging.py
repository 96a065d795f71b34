"""A private repository that borrows the user's objects, so that theirs is only ever read."""

import shutil
from pathlib import Path

from perfkit.errors import PerfkitError
from perfkit.files import ignored_directory
from perfkit.tracker.git import GitError, Repository, git
from perfkit.tracker.project import Project

# Fixed, so that the same working tree is the same commit, and its build is cached.
SNAPSHOT_IDENTITY = {
    f"GIT_{role}_{field}": value
    for role in ("AUTHOR", "COMMITTER")
    for field, value in [("NAME", "perfkit"), ("EMAIL", ""), ("DATE", "2000-01-01T00:00:00Z")]
}


def fetch_repository(project: Project) -> Repository:
    """The project's repository; one that is given as a URL is mirrored and brought up to date."""
    location = project.config.repo
    if local := Repository.at(project.root / location):
        return local
    if ":" not in location:
        raise PerfkitError(
            f"{(project.root / location).resolve()} is not a git repository; "
            f'correct "repo" in {project.config_path.name}'
        )
    if mirror := Repository.at(project.mirror_dir):
        git(mirror.path, "fetch", "--prune", "origin")
        return mirror
    partial = ignored_directory(project.work_dir) / "mirror.partial"
    shutil.rmtree(partial, ignore_errors=True)
    git(project.work_dir, "clone", "--mirror", "--", location, str(partial))
    return Repository(partial.rename(project.mirror_dir))


class Staging:
    def __init__(self, project: Project, source: Repository) -> None:
        self._project = project
        self._source = source
        self.path = project.work_dir / "staging.git"
        shutil.rmtree(self.path, ignore_errors=True)
        git(project.work_dir, "clone", "--mirror", "--shared", str(source.path), str(self.path))
        # Cloning a shallow repository ignores --shared.
        (self.path / "objects/info/alternates").write_text(f"{self._git_path('objects')}\n")

    def offer(self, commit: str) -> None:
        """Make the commit reachable, which a clone of a shallow repository needs."""
        git(self.path, "update-ref", "refs/heads/perfkit-staged", commit)

    def snapshot(self, scratch: Path) -> str:
        """Commit the working tree, with its edits and new files, here and not there."""
        tree = self._source.path
        if not (tree / ".git").exists():
            raise GitError(f'"repo" is not a working tree but {tree}; name the HEAD to compare')
        index = scratch / "index"
        shutil.copy2(self._git_path("index"), index)
        private = SNAPSHOT_IDENTITY | {
            "GIT_INDEX_FILE": str(index),
            "GIT_OBJECT_DIRECTORY": str(self.path / "objects"),
        }

        def run(*args: str, stdin: str = "") -> str:
            return git(tree, "-c", "core.splitIndex=false", *args, stdin=stdin, variables=private)

        run("add", "--update")
        new = run("ls-files", "-z", "--others", "--exclude-standard", *self._output_exclusions())
        run("update-index", "--add", "-z", "--stdin", stdin=new)
        options = ("--no-gpg-sign", "-p", "HEAD", "-m", "Working tree")
        return run("commit-tree", *options, run("write-tree").strip()).strip()

    def _output_exclusions(self) -> list[str]:
        project, tree = self._project, self._source.path
        outputs = (project.work_dir.parent, project.results_dir, project.reports_dir)
        inside = [path.relative_to(tree) for path in outputs if path.is_relative_to(tree)]
        return [f"--exclude=/{path}/" for path in inside]

    def _git_path(self, name: str) -> Path:
        return self._source.path / git(self._source.path, "rev-parse", "--git-path", name).strip()
