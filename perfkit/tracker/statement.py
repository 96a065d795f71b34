"""Makes a statement and its setup, as `timeit` takes them, into a suite of one benchmark."""

import ast
import os
import symtable
from pathlib import Path

from filelock import FileLock

from perfkit.files import cache_dir, ignored_directory, write_atomically
from perfkit.tracker.git import Repository, git
from perfkit.tracker.project import Project

# The setup is no hook of asv's, which would then time each call alone. Its names are kept apart
# from the module's, in which asv looks for benchmarks and for settings such as `repeat`.
_SUITE = """\
import os
import types

folder, names = os.path.dirname(os.path.abspath(__file__)), {{"__name__": "__main__"}}
if os.path.isdir(start := os.path.join(folder, {directory!r})):
    os.chdir(start)
exec(compile({setup!r}, os.path.join(folder, "setup"), "exec"), names)


{function}


time_statement = types.FunctionType(time_statement.__code__, names)
time_statement.__module__, time_statement.version = __name__, {version!r}
"""
_NO_ONE = {
    f"GIT_{role}_{field}": text
    for role in ("AUTHOR", "COMMITTER")
    for field, text in [("NAME", "perfkit"), ("EMAIL", "perfkit@localhost"), ("DATE", "@0 +0000")]
}


def write_suite(project: Project) -> None:
    """Relative paths start here. In a checkout they lead to the commit's files, as a suite's do."""
    statement, setup = project.settings.statement or "", project.settings.setup or ""
    folder, here = project.benchmark_dir, Path.cwd().resolve()
    is_inside = here.is_relative_to(project.root.resolve())
    source = _SUITE.format(
        setup=setup,
        directory=os.path.relpath(here, folder) if is_inside else str(here),
        function=_as_function(statement, setup),
        version=folder.name,
    )
    ignored_directory(folder.parent)
    write_atomically(folder / "__init__.py", source)


def empty_checkout() -> Path:
    """Give a repository with one empty commit, at which a package's releases can be measured."""
    path = cache_dir() / "no-project"
    path.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_suffix(".lock")):
        if not ((repository := Repository.at(path)) and repository.find("HEAD")):
            git(path, "init", "--quiet", "--template=")
            tree = git(path, "mktree").strip()
            commit = git(path, "commit-tree", "--no-gpg-sign", tree, variables=_NO_ONE).strip()
            git(path, "update-ref", "HEAD", commit)
    return path


def _as_function(statement: str, setup: str) -> str:
    """A name that both bind is one variable, as in `--setup 'n = 0' --statement 'n += 1'`."""

    def bound(code: str) -> set[str]:
        symbols = symtable.symtable(code, "", "exec").get_symbols()
        return {each.get_name() for each in symbols if each.is_assigned() or each.is_imported()}

    shared = sorted(bound(statement) & bound(setup))
    [function] = ast.parse("def time_statement(): pass").body
    assert isinstance(function, ast.FunctionDef)
    function.body = [*[ast.Global(shared)] * bool(shared), *ast.parse(statement).body]
    return ast.unparse(function)
