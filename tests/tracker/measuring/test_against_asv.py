"""One suite with every feature that asv documents, run by `asv run` and by perfkit."""

import itertools
import json
import math
import shutil

import pytest

import perfkit
from tests.support.commands import asv
from tests.support.wheels import built_project, requiring

pytestmark = pytest.mark.slow

# The timers count ticks, so that times repeat exactly.
SUITE = {
    "perf/__init__.py": "",
    "perf/clock.py": """
        ticks = [0]
        def timer(*_): return ticks[0]
        def spend(count): ticks[0] += count
    """,
    "perf/nested/__init__.py": "",
    "perf/nested/timing.py": """
        import time, subject
        from ..clock import spend, timer

        warmup_time = 0

        def time_function(): spend(subject.cost())
        time_function.timer = timer

        class Counts:
            timer, number, repeat, rounds, min_run_count = timer, 4, 3, 2, 1
            def setup(self): self.calls = 0
            def time_setup_runs_before_each_repeat(self):
                self.calls += 1
                spend(self.calls)
            def TimeCamelCase(self): spend(5)

        class OldNames:
            timer, processes, goal_time, sample_time, repeat = timer, 1, 2, 30, (2, 4, 10.0)
            def time_it(self): spend(3)

        def time_cpu(): sum(range(100_000))
        time_cpu.timer, time_cpu.repeat = time.process_time, 3

        def timeraw_code(): return "time.sleep(0.05)", "import time"
        def timeraw_variables(): return "assert os.environ['RAW'] == '1'", "import os"
        timeraw_variables.env = {"RAW": "1"}
        def timeraw_fails(): return "1 / 0"
        for each in (timeraw_code, timeraw_variables, timeraw_fails):
            each.repeat, each.rounds = 2, 1
    """,
    "perf/values.py": """
        import os, dep, subject
        from asv_runner.benchmarks.mark import benchmark, parameterize

        ORDER = []
        def setup(*_): ORDER.append(1)

        def mem_list(): return [0] * 1000
        def peakmem_bytes(): b"x" * 300_000_000
        def track_samples(): return {"samples": [1, 2, 6], "number": 1}
        def track_boolean(): return True
        def track_matrix(): return dep.COST * int(os.environ["BUILT"]) * int(os.environ["RUN"])
        def track_variables():
            names = "ASV ASV_PROJECT ASV_COMMIT ASV_ENV_NAME ASV_ENV_TYPE ASV_ENV_DIR ASV_CONF_DIR"
            return sum(2**at for at, name in enumerate(names.split()) if os.environ.get(name))
        def _track_private(): return 1

        @benchmark(pretty_name="Pretty", version="2", timeout=30)
        def track_decorated(): return subject.cost()
        track_decorated.unit, track_decorated.pretty_source = "apples", "nothing"

        def track_renamed(): return 8
        track_renamed.benchmark_name = "other.track_name"

        @parameterize({"size": [1, 2], "kind": ["a", None]})
        def track_parameterized(size, kind): return size + (kind is None) * 10

        class Grid:
            params, param_names = ([1, 2], [len, 1.5, "it's", (1, 2)]), ["size", "odd"]
            def setup(self, size, odd): ORDER.append(2)
            def teardown(self, size, odd): assert ORDER
            def track_order(self, size, odd):
                return int("".join(map(str, ORDER))) * size + self.params[1].index(odd) / 10
            track_order.setup = lambda *_: ORDER.append(3)

        class Base:
            params = [5, 5, 6]
            def track_inherited(self, value): return value * self.factor
            factor = 1
        class Derived(Base): factor = 2
    """,
    "perf/cached.py": """
        import subject

        def setup_cache():
            open("left", "w").write("7")
            return {"cost": subject.cost()}

        def track_module(cache): return cache["cost"] + int(open("left").read())

        class Own:
            params = [1, 2]
            def setup_cache(self): return 100
            setup_cache.timeout = 40
            def setup(self, cache, extra): self.total = cache + extra
            def track_total(self, cache, extra): return self.total

        class NoValue:
            def setup_cache(self): open("only", "w").write("3")
            def track_file(self): return int(open("only").read())

        class Broken:
            def setup_cache(self): raise KeyError
            def track_never(self, cache): return 1
    """,
    "perf/trouble.py": """
        import os, time
        from asv_runner.benchmarks import mark

        def track_raises(): raise ValueError
        def track_dies(): os._exit(3)
        def track_nan(): return float("nan")

        @mark.timeout_at(2)
        def track_hangs(): time.sleep(60)

        @mark.skip_benchmark
        def track_skipped(): return 1
        @mark.skip_benchmark_if(False)
        def track_not_skipped(): return 1
        def track_skips_itself(): raise mark.SkipNotImplemented("later")

        class Partly:
            params = [1, 2, 3]
            def setup(self, value):
                if value == 1:
                    raise NotImplementedError
            def track_fails(self, value): return 1 / (value - 2)
            @mark.skip_for_params([(2,)])
            def track_for(self, value): return value
            @mark.skip_params_if([(3,)], True)
            def track_if(self, value): return value

        class BadTeardown:
            def teardown(self): raise OSError
            def track_it(self): return 1
    """,
}
CONFIG = {
    "project_url": "https://example.org",
    "show_commit_url": "https://example.org/commit/",
    "dvcs": "git",
    "repo_subdir": "python",
    "benchmark_dir": "perf",
    "launch_method": "forkserver",
    "hash_length": 12,
    "build_cache_size": 1,
    "install_timeout": 300,
    "default_benchmark_timeout": 50,
    "install_command": ["in-dir={env_dir} python -m pip install {wheel_file}"],
    "uninstall_command": ["return-code=any python -m pip uninstall -y {project}"],
    "matrix": {
        "req": {"dep": ["1.0", "2.0"], "unwanted": [None]},
        "env": {"BUILT": ["2"]},
        "env_nobuild": {"RUN": ["5"]},
    },
    "exclude": [{"req": {"dep": "2.0"}}],
    "regressions_first_commits": {"time_cpu": None},
    "regressions_thresholds": {".*": 20},
}
# Real times and sizes repeat only within this many seconds or bytes.
TOLERANCES = {"time_cpu": 0.02, "timeraw_": 0.02, "peakmem_": 20e6}


def stored_outcomes(results):
    """Read each benchmark's value, "skips" or "fails" from asv's files."""
    (path,) = (each for each in results.glob("box/*.json") if each.name != "machine.json")
    outcomes = {}
    for name, (values, params, *_) in json.loads(path.read_text())["results"].items():
        cases = [f"({', '.join(each)})" if each else "" for each in itertools.product(*params)]
        for case, value in zip(cases, values or [None] * len(cases), strict=True):
            is_skipped = value is not None and math.isnan(value)
            outcomes[name + case] = "skips" if is_skipped else "fails" if value is None else value
    return path.name, outcomes


def roughly(outcomes):
    def tolerance(name):
        return next((each for word, each in TOLERANCES.items() if word in name), 1e-9)

    # pytest takes True for no number, where asv and perfkit take it for 1.
    numbers = {name: 1 if value is True else value for name, value in outcomes.items()}
    return {name: pytest.approx(value, abs=tolerance(name)) for name, value in numbers.items()}


def test_pairs_and_nights_give_asvs_names_values_skips_and_failures(tmp_path, index):
    index.release("dep", "1.0", cost=7)
    index.release("dep", "2.0", cost=9)
    project = built_project(tmp_path / "project", **CONFIG)
    (project.path / "python").mkdir()
    (project.path / "make.py").rename(project.path / "python/make.py")
    project.commit(SUITE | {f"python/{name}": text for name, text in requiring("dep").items()})

    asv(project, "machine", "--yes", "--machine", "box")
    asv(project, "run", "--machine", "box", "HEAD^!", check=False)
    file_name, expected = stored_outcomes(project.results)
    listing = json.loads((project.results / "benchmarks.json").read_text())
    assert {"skips", "fails"} < set(expected.values()) and len(expected) > 50
    shutil.rmtree(project.results)

    perfkit.nightly("HEAD^!", config=project.config, machine="box")
    result = perfkit.compare("HEAD", "HEAD", config=project.config, measure_all=True)
    paired = {each.benchmark: "fails" if each.note else each.after[0] for each in result.benchmarks}
    assert paired | dict.fromkeys(result.skipped, "skips") == roughly(expected)
    own_file_name, recorded = stored_outcomes(project.results)
    assert (recorded, own_file_name) == (roughly(expected), file_name)
    assert json.loads((project.results / "benchmarks.json").read_text()) == listing


def test_a_suite_laid_out_as_scikit_learns_sees_a_slower_fit(tmp_path, index):
    """Its configuration is in a subfolder, and abstract classes pickle models beside the suite."""
    common = """
        import abc, json, os, pickle, timeit
        from pathlib import Path

        HERE = Path(__file__).resolve().parent
        SETTINGS = json.loads((HERE / "config.json").read_text())
        MODELS = HERE / "cache" / "tmp"
        MODELS.mkdir(parents=True, exist_ok=True)
        (HERE / "cache" / os.getenv("ASV_COMMIT", "new")[:8]).mkdir(exist_ok=True)

        class Benchmark(abc.ABC):
            timer, processes, timeout = timeit.default_timer, 1, 500
            warmup_time, repeat = 0, tuple(SETTINGS["repeat"])

            @property
            @abc.abstractmethod
            def params(self): ...

        class Estimator(abc.ABC):
            @abc.abstractmethod
            def make_estimator(self, size): ...

            def path(self, size): return MODELS / f"{type(self).__name__}-{size}.pkl"

            def setup_cache(self):
                for each in MODELS.iterdir():
                    each.unlink()
                for size in self.params[0]:
                    self.path(size).write_bytes(pickle.dumps(self.make_estimator(size).fit()))

            def setup(self, size): self.model = pickle.loads(self.path(size).read_bytes())
            def time_predict(self, size): self.model.predict()
            def track_score(self, size): return self.model.size
    """
    models = """
        import subject
        from .common import Benchmark, Estimator

        class TreeBenchmark(Estimator, Benchmark):
            params = ([10_000],)
            def setup_cache(self): super().setup_cache()
            def make_estimator(self, size): return subject.Tree(size)

        class LineBenchmark(Estimator, Benchmark):
            params = ([10_000],)
            def setup_cache(self): super().setup_cache()
            def make_estimator(self, size): return subject.Line(size)
    """

    def library(depth):
        source = f"""
            class Line:
                depth = 1
                def __init__(self, size): self.size = size
                def fit(self):
                    self.nodes = self.size * self.depth
                    return self
                def predict(self): sum(range(self.nodes))

            class Tree(Line): depth = {depth}
        """
        return {"subject/__init__.py": source, "requirements.txt": ""}

    project = built_project(tmp_path / "project", repo="..")
    shutil.rmtree(project.path / "benchmarks")
    suite = {"__init__.py": "", "common.py": common, "models.py": models}
    suite["config.json"] = '{"repeat": [3, 100, 30]}'
    project.write({f"asv_benchmarks/benchmarks/{name}": text for name, text in suite.items()})
    config = project.config.rename(project.path / "asv_benchmarks/asv.conf.json")
    base, head = project.commit(library(1)), project.commit(library(5))

    result = perfkit.compare(base, head, config=config, threshold=50)
    assert {each.benchmark: each.verdict for each in result.benchmarks} == {
        "models.TreeBenchmark.time_predict(10000)": "regression",
        "models.TreeBenchmark.track_score(10000)": "same",
        "models.LineBenchmark.time_predict(10000)": "same",
        "models.LineBenchmark.track_score(10000)": "same",
    }
    assert not (project.path / "asv_benchmarks/benchmarks/cache").exists()
