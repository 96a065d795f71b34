"""A folder of wheels in place of a package index, and projects that build in a moment."""

import http.server
import inspect
import json
import os
import subprocess
import sys
import threading
from contextlib import contextmanager

import perfkit
from perfkit.tracker.builds.builder import Builder, BuildOptions
from perfkit.tracker.builds.command_builder import CommandBuilder
from perfkit.tracker.builds.revision import Revision
from perfkit.tracker.builds.staging import open_staging
from perfkit.tracker.processes import scratch_directory
from perfkit.tracker.project import load_project
from tests.support.projects import Project

DATE = "2020-01-01T00:00:00Z"
PYTEST_SUITE = "import subject\ndef test_cost(benchmark): benchmark(subject.cost)"
DEPENDENT_SUITE = """
    import subject

    def track_cost():
        return subject.cost()

    track_cost.perfkit = {"exact": True}
"""


def write_wheel(folder, name, version, files, requires=()):
    import zipfile

    stem = f"{name.replace('.', '_')}-{version}"
    info = f"{stem}.dist-info"
    about = [f"Name: {name}", f"Version: {version}", *(f"Requires-Dist: {at}" for at in requires)]
    files = {
        **files,
        f"{info}/METADATA": "\n".join(["Metadata-Version: 2.1", *about, ""]),
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*files, f"{info}/RECORD"])
    with zipfile.ZipFile(f"{folder}/{stem}-py3-none-any.whl", "w") as wheel:
        for path, text in files.items():
            wheel.writestr(path, text)
    return f"{stem}-py3-none-any.whl"


BUILD_SCRIPT = f"""\
import pathlib, sys
{inspect.getsource(write_wheel)}
files = {{str(each): each.read_text() for each in pathlib.Path("subject").glob("*.*")}}
write_wheel(sys.argv[1], "subject", "1.0", files, open("requirements.txt").read().split())
"""


class Index:
    def __init__(self, folder, tools, monkeypatch):
        self.folder = folder
        self.dates = {}
        self.is_down = False
        self._monkeypatch = monkeypatch
        self._tools = tools
        folder.mkdir()
        monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
        monkeypatch.setenv("PIP_NO_INDEX", "1")
        monkeypatch.setenv("PIP_FIND_LINKS", f"{folder} {tools}")

    def release(self, name, version, cost=1, requires=(), source=None, date=DATE):
        files = {f"{name}.py": source or f"COST = {cost}\nVERSION = {version!r}\n"}
        self.dates[write_wheel(self.folder, name, version, files, requires)] = date

    @contextmanager
    def served(self, user=""):
        """Offer the folder over HTTP on loopback, with upload dates, in place of the links."""
        index = self

        class Handler(http.server.SimpleHTTPRequestHandler):
            def __init__(self, *arguments):
                super().__init__(*arguments, directory=index.folder)

            def do_GET(self):
                if index.is_down or (user and "Authorization" not in self.headers):
                    self.send_error(503 if index.is_down else 401)
                elif self.path.endswith(".whl"):
                    super().do_GET()
                else:
                    self.send_page()

            def send_page(self):
                name = self.path.split("/")[2]
                files = [
                    {"filename": at, "url": f"/{at}", "hashes": {}, "upload-time": date}
                    for at, date in index.dates.items()
                    if at.startswith(f"{name}-")
                ]
                self.send_response(200 if files else 404)
                self.send_header("Content-Type", "application/vnd.pypi.simple.v1+json")
                page = {"meta": {"api-version": "1.1"}, "name": name, "files": files}
                self.send_header("Content-Length", str(len(body := json.dumps(page).encode())))
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *_):
                pass

        with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
            threading.Thread(target=server.serve_forever, daemon=True).start()
            url = f"http://{user}127.0.0.1:{server.server_port}/simple"
            self._monkeypatch.delenv("PIP_NO_INDEX")
            given = {"INDEX_URL": url, "FIND_LINKS": str(self._tools), "RETRIES": "0"}
            for name, text in given.items():
                self._monkeypatch.setenv(f"PIP_{name}", text)
            try:
                yield
            finally:
                server.shutdown()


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


def packaged(name="subject", version="1.0", requires=(), builds_with=(), asks_for=(), made="{}"):
    """A pyproject.toml with a build backend of its own, so that nothing is downloaded.

    `asks_for` are build requirements that only the backend knows. `made` gives further files.
    """
    backend = f"""\
{inspect.getsource(write_wheel)}
def get_requires_for_build_wheel(config_settings=None):
    return {list(asks_for)!r}

def build_wheel(folder, config_settings=None, metadata_directory=None):
    import pathlib
    files = {{str(each): each.read_text() for each in pathlib.Path({name!r}).glob("*.py")}}
    return write_wheel(folder, {name!r}, {version!r}, files | {made}, {list(requires)!r})
"""
    system = (
        f'requires = {json.dumps(builds_with)}\nbuild-backend = "backend"\nbackend-path = ["."]'
    )
    return {"pyproject.toml": f"[build-system]\n{system}\n", "backend.py": backend}


def pytest_project(path, build, python=sys.executable):
    """Its one test times `subject.cost`."""
    settings = {"pytest": "tests", "build": build}
    project = Project(path, environment_type=f"existing:{python}", perfkit=settings)
    project.write({"tests/test_a.py": PYTEST_SUITE})
    return project


def bare_python(path):
    """Make an interpreter without pip, as `uv venv` does. Return it and its packages' folder."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", path], check=True)
    return path / "bin/python", next(path.glob("lib/*/site-packages"))


def costing(cost="__import__('dep').COST"):
    return {"subject/__init__.py": f"def cost():\n    return {cost}\n"}


@contextmanager
def building(project):
    """Give one command's builder, and a function from a commit to its revision."""
    loaded = load_project(project.config)
    kind = CommandBuilder if loaded.settings.command else Builder
    with scratch_directory() as scratch:
        builder = kind(loaded, open_staging(loaded), BuildOptions(), scratch)
        yield builder, lambda commit: Revision(commit, builder.matrix.find().name)


def values(project, *refs, **options):
    """Compare, and give the one benchmark's values before and after."""
    (only,) = perfkit.compare(*refs, config=project.config, measure_all=True, **options).benchmarks
    return [only.before[0], only.after[0]]


def requiring(*requirements, cost="__import__('dep').COST"):
    return {"requirements.txt": "\n".join(requirements)} | costing(cost)
