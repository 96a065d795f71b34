"""A project whose second commit adds a costly call, and renames the file that it is in."""

from tests.support.projects import Project

SUITE = """
    import subject

    def unrelated():
        return sum(range(200_000))

    def time_work():
        subject.work()

    time_work.setup = unrelated
    time_work.warmup_time = 0
"""
SOURCE = """
def check(rows):
    for row in rows:
        sorted(range(300), reverse=True)

def steady():
    return sum(range(10_000))

def load(rows):
    kept = list(rows)
    return kept

def work():
    steady()
    load(range(100))
"""
SLOWER = SOURCE.replace("    kept =", "    check(rows)  # </script><img src=x>\n    kept =")
SENTENCE = "load, which was edited, now calls check, which costs "


def add_the_call(project):
    """Commit both versions, and return their hashes."""
    base = project.commit(
        {"subject/__init__.py": "from .old import work", "subject/old.py": SOURCE}
    )
    (project.path / "subject/old.py").unlink()
    files = {"subject/__init__.py": "from .new import work", "subject/new.py": f"\n\n{SLOWER}"}
    return base, project.commit(files, "Rename a module")


def slowed_project(path, suite=SUITE, **config):
    project = Project(path, suite, **config)
    return project, *add_the_call(project)


def assert_the_call_is_blamed(why):
    assert why.profile.summary.startswith(SENTENCE), why.profile.summary
    # The caller counts its callee, so either may come first.
    assert {(at.function, at.file, at.line, at.edited) for at in why.functions[:2]} == {
        ("load", "subject/new.py", 11, True),
        ("check", "subject/new.py", 4, False),
    }
