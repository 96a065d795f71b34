"""A folder of wheels in place of a package index, and projects that build in a moment."""

import inspect
import os
import subprocess
import sys

from tests.support.projects import Project

DEPENDENT_SUITE = """
    import subject

    def track_cost():
        return subject.cost()

    track_cost.perfkit = {"exact": True}
"""


def write_wheel(folder, name, version, files, requires=()):
    import zipfile

    info = f"{name}-{version}.dist-info"
    about = [f"Name: {name}", f"Version: {version}", *(f"Requires-Dist: {at}" for at in requires)]
    files = {
        **files,
        f"{info}/METADATA": "\n".join(["Metadata-Version: 2.1", *about, ""]),
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*files, f"{info}/RECORD"])
    with zipfile.ZipFile(f"{folder}/{name}-{version}-py3-none-any.whl", "w") as wheel:
        for path, text in files.items():
            wheel.writestr(path, text)


BUILD_SCRIPT = f"""\
import pathlib, sys
{inspect.getsource(write_wheel)}
files = {{str(each): each.read_text() for each in pathlib.Path("subject").glob("*.*")}}
write_wheel(sys.argv[1], "subject", "1.0", files, open("requirements.txt").read().split())
"""


class Index:
    def __init__(self, folder, tools, monkeypatch):
        self.folder = folder
        folder.mkdir()
        monkeypatch.setenv("PIP_NO_INDEX", "1")
        monkeypatch.setenv("PIP_FIND_LINKS", f"{folder} {tools}")

    def release(self, name, version, cost=1, requires=(), source=None):
        files = {f"{name}.py": source or f"COST = {cost}\nVERSION = {version!r}\n"}
        write_wheel(self.folder, name, version, files, requires)


def download_tools(folder):
    """Fetch what asv puts into every environment."""
    names = ["asv_runner", "build", "pympler", "wheel"]
    command = [sys.executable, "-m", "pip", "download", "-q", "-d", folder, *names]
    variables = {name: at for name, at in os.environ.items() if name != "PIP_NO_INDEX"}
    subprocess.run(command, check=True, env=variables, capture_output=True)
    return folder


def built_project(path, suite=DEPENDENT_SUITE, **config):
    project = Project(path, suite, build_command=["python make.py {build_cache_dir}"], **config)
    project.write({"make.py": BUILD_SCRIPT})
    return project


def requiring(*requirements, cost="__import__('dep').COST"):
    return {
        "requirements.txt": "\n".join(requirements),
        "subject/__init__.py": f"def cost():\n    return {cost}\n",
    }
