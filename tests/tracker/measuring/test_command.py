import json
import os
import shutil
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

import perfkit
from perfkit.tracker.in_benchmark.perfkit_worker.adapter import Failed
from perfkit.tracker.in_benchmark.perfkit_worker.printed_value import printed_value
from perfkit.tracker.project import load_project
from tests.support import commands
from tests.support.c_project import CProject, PlainProject, hashing, returning
from tests.support.fleet import RedisServer, workers
from tests.support.server import eventually, serving

COST = r"cost: (\d+)"
MADE = {"build": "make", "command": "./bench", "value": COST}


@pytest.fixture
def c_project(tmp_path, monkeypatch):
    if not (shutil.which("cc") and shutil.which("make")):
        pytest.skip("there is no C compiler, or no make")
    project = CProject(tmp_path / 'it\'s a "C" project')
    monkeypatch.chdir(project.path)
    return project


@pytest.fixture
def project(tmp_path, monkeypatch):
    project = PlainProject(tmp_path / "plain")
    monkeypatch.chdir(project.path)
    return project


def costs(project, *values):
    return [project.commit({"cost": f"cost: {value}\n"}) for value in values]


def test_a_bisection_steps_round_broken_builds_and_leaves_the_tree_alone(c_project):
    commits = [c_project.commit(returning(cost)) for cost in (10, "(", "((", 10, 12)]
    before = c_project.state()
    options = ["--build", "make", "--command", "./bench", "--value", COST]
    found = commands.perfkit_json("bisect", commits[0], commits[-1], *options, status=1)
    assert (found["culprit"], found["ratio"]) == (commits[4], pytest.approx(1.2))
    assert any("the build failed: work.c" in (each["problem"] or "") for each in found["trail"])
    assert c_project.state() == before
    assert not (c_project.path / "bench").exists()


@pytest.mark.slow
def test_time_and_a_small_programs_peak_memory_are_measured(c_project):
    commits = [c_project.commit(hashing(*each)) for each in [(10**6, 2), (10**7, 6)]]
    result = perfkit.compare(*commits, build="make", command="./bench")
    memory, time = result.benchmarks
    assert (memory.verdict, time.verdict) == ("regression", "regression")
    assert memory.after[0] - memory.before[0] == pytest.approx(4 << 20, rel=0.15)


def test_builds_are_cached_and_incremental_ones_keep_their_files(c_project, tmp_path):
    first, second, third = (c_project.commit(returning(cost)) for cost in (10, 20, 30))
    log = tmp_path / "log"
    options = MADE | {"build": f"make >> {log}"}
    for _ in range(2):
        assert perfkit.compare(first, second, **options).benchmarks[0].ratio == pytest.approx(2)
    assert log.read_text().count("main.c") == 2
    log.unlink()
    for head, ratio in [(second, 2), (third, 3)]:
        result = perfkit.compare(first, head, incremental=True, **options)
        assert result.benchmarks[0].ratio == pytest.approx(ratio)
    assert [log.read_text().count(name) for name in ("main.c", "work.c")] == [2, 3]


def test_the_command_arrives_as_typed_in_the_same_folder_of_the_checkout(project, monkeypatch):
    script = """[ "$1" = 'a  "b" $c {d}' ] && [ "$2" = "it's" ] && echo "rate $N$(cat n)" >&2"""
    project.commit({"sub dir/my bench.sh": script, "sub dir/n": "00"})
    project.write({"sub dir/n": "50"})
    monkeypatch.chdir("sub dir")
    command = """N=1 sh "my bench.sh" 'a  "b" $c {d}' it\\'s"""
    result = perfkit.compare("HEAD", command=command, value=r"rate (\d+)", better="higher")
    assert (result.verdict, result.benchmarks[0].ratio) == ("improvement", pytest.approx(1.5))


@pytest.mark.slow
def test_a_hang_is_timed_out_and_status_125_skips_a_commit(project):
    scripts = ["echo 1", "exit 125", "echo 1 ", "sleep 600", "sleep 601"]
    commits = [project.commit({"run": each}) for each in scripts]
    options = {"command": "sh run", "value": r"\d+", "timeout": 3}
    found = perfkit.bisect(commits[0], commits[3], **options)
    assert (found.culprit, found.failure) == (commits[3], "timed out after 3 s")
    (skipped,) = perfkit.compare(*commits[:2], **options).benchmarks
    assert (skipped.verdict, skipped.note.endswith("skips itself")) == ("inconclusive", True)


def test_a_run_ends_with_the_command_though_its_child_lives_on(project):
    commits = costs(project, 10, 20)
    command = "sleep 600 & head -c 300000 /dev/zero; cat cost"
    result = perfkit.compare(*commits, command=command, value=COST, timeout=20)
    assert result.benchmarks[0].ratio == pytest.approx(2)


@pytest.mark.slow
def test_a_build_that_hangs_is_stepped_round(project):
    steps = [("true", 10), ("sleep 600", 10), ("true", "10 "), ("true", 20)]
    commits = [project.commit({"build": line, "cost": f"cost: {cost}"}) for line, cost in steps]
    options = {"build": "sh build", "command": "cat cost", "value": COST, "build_timeout": 2}
    night = perfkit.nightly("main", **options)
    assert night.measured == [commits[0], *commits[2:]]
    assert [each.culprit for each in perfkit.alerts().alerts] == [commits[3]]


def test_a_program_that_was_never_built_gets_the_remedy(c_project):
    commits = [c_project.commit(returning(cost)) for cost in (10, 20)]
    with pytest.raises(perfkit.PerfkitError, match="only what is committed"):
        perfkit.compare(*commits, command="./bench")


def test_every_run_is_prepared_and_writes_to_a_pipe(project):
    script = "test -p /dev/stdout && rm prepared && echo {}"
    commits = [project.commit({"run": script.format(each)}) for each in "12"]
    options = {"command": "sh run", "prepare": "sleep 0.2; touch prepared"}
    result = perfkit.compare(*commits, budget=3, bench="time", **options)
    assert 0 < max(result.benchmarks[0].after) < 0.2
    with pytest.raises(perfkit.PerfkitError, match="--prepare exited with status 1"):
        perfkit.compare(*commits, **options | {"prepare": "false"})


@pytest.mark.slow
@pytest.mark.parametrize(("source", "lines"), [("file", 3), ("pipe", 3), ("idle", 0)])
def test_input_on_stdin_reaches_every_run(project, tmp_path, source, lines):
    commits = [project.commit({"run": f"echo $(( {each} + $(wc -l) ))"}) for each in (10, 20)]
    (tmp_path / "input").write_text("a\nb\nc\n")
    reading, writing = os.pipe()
    if source == "pipe":
        os.write(writing, (tmp_path / "input").read_bytes())
        os.close(writing)
    command = [sys.executable, "-m", "perfkit", "compare", *commits, "--json"]
    with (tmp_path / "input").open() as file:
        stdin = file if source == "file" else reading
        options = ["--command", "sh run", "--value", r"\d+"]
        done = subprocess.run([*command, *options], stdin=stdin, capture_output=True)
        assert file.read() == "a\nb\nc\n"
    (only,) = json.loads(done.stdout)["benchmarks"]
    assert (set(only["before"]), set(only["after"])) == ({10 + lines}, {20 + lines})


def test_numbers_on_scales_that_cannot_be_converted_are_refused(project):
    commits = costs(project, "950 ops", "2.8k ops")
    with pytest.raises(perfkit.PerfkitError, match="finds 'k' beside one number and 'ops'"):
        perfkit.compare(*commits, command="cat cost", value=r"cost: ([\d.]+)")


@pytest.mark.slow
def test_search_paths_and_imports_lead_to_the_commit(project, tmp_path, monkeypatch):
    for cost in (10, 20):
        project.write({"bin/tool": f"#!/bin/sh\necho cost: {cost}\n"})
        (project.path / "bin/tool").chmod(0o755)
        project.commit({"src/subject/__init__.py": f"COST = {cost}"})
    monkeypatch.setenv("PATH", f"{project.path / 'bin'}:{os.environ['PATH']}")
    installed = tmp_path / "site-packages"
    shutil.copytree(project.path / "src", installed)
    code = "import sys; sys.path[:0] = ['{}']; import subject; print('cost:', subject.COST)"
    scripts = [code.format(each) for each in (project.path / "src", installed)]
    for command in ["tool", *(f'{sys.executable} -c "{each}"' for each in scripts)]:
        result = perfkit.compare("HEAD~1", "HEAD", command=command, value=COST)
        assert result.benchmarks[0].ratio == pytest.approx(2), command


def test_a_night_is_stored_as_asv_results_and_later_commands_need_no_options(project):
    commits = costs(project, 10, "10 ", 20)
    before = project.state()
    night = perfkit.nightly("main", command="cat cost", value=COST)
    assert night.measured == commits
    assert project.state() == before
    assert list(perfkit.history().value) == [10, 10, 20]
    assert [each.culprit for each in perfkit.alerts().alerts] == [commits[2]]
    assert perfkit.compare("HEAD~1").verdict == "regression"
    assert perfkit.compare("HEAD", command="cat cost; echo 7.", value=r"7\.").verdict == "same"
    assert list(perfkit.history().value) == [10, 10, 20]


@pytest.mark.slow
def test_a_declared_command_runs_on_the_fleet_and_in_the_service(c_project, tmp_path):
    (c_project.path / "asv.conf.json").write_text(json.dumps({"repo": ".", "perfkit": MADE}))
    commits = [c_project.commit(returning(cost)) for cost in (10, "10 ", 20)]
    with RedisServer(tmp_path) as server, workers(server, tmp_path / "workers", 1):
        assert perfkit.bisect(commits[0], commits[2], queue=server.url).culprit == commits[2]
        assert perfkit.nightly("main~1", queue=server.url).measured == commits[:2]
        c_project.write(returning(30))
        assert perfkit.compare("HEAD", queue=server.url).benchmarks[0].ratio == pytest.approx(1.5)
    (c_project.path / "asv.conf.json").unlink()
    with serving(*(f"--{name}={text}" for name, text in MADE.items())) as server:
        ends = {"good": commits[0], "bad": commits[2]}
        for key in ("command", "build", "pytest", "config"):
            assert server.client.post("/api/v1/jobs", json=ends | {key: "true"}).status_code == 422
        for key, status in [("good", 422), ("benchmark", 409)]:
            refused = server.client.post("/api/v1/jobs", json=ends | {key: "--command=true"})
            assert refused.status_code == status
        job = server.client.post("/api/v1/jobs", json=ends).json()
        result = eventually(lambda: server.client.get(f"/api/v1/jobs/{job['id']}").json()["result"])
    assert result["culprit"] == commits[2]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"command": " "}, "--command: it is empty"),
        ({"command": "x", "value": "("}, "--value: it is no regular expression"),
        ({"command": "x", "value": "(a)(b)"}, "one group"),
        ({"command": "x", "incremental": True}, "goes only with `build`"),
        ({"command": "x", "better": "higher"}, "goes only with `value`"),
        ({"command": "x", "timeout": "soon"}, "write it as 90s"),
        ({"command": "x", "python": "3.12"}, "leave out --python"),
        ({"build": "make"}, "--command"),
    ],
)
def test_bad_options_are_refused(project, options, message):
    costs(project, 1)
    with pytest.raises(perfkit.PerfkitError, match=message):
        perfkit.compare("HEAD", **options)


def test_a_declared_command_keeps_escaped_characters_and_needs_a_real_timeout(tmp_path):
    file, config = tmp_path / "asv.conf.json", {"repo": ".", "perfkit": {"command": "./run 𠮷"}}
    file.write_text(json.dumps(config))
    assert load_project(file).settings.command == "./run 𠮷"
    file.write_text(json.dumps(config | {"default_benchmark_timeout": float("nan")}))
    with pytest.raises(perfkit.PerfkitError, match="default_benchmark_timeout"):
        load_project(file)


@given(
    st.floats(allow_nan=False, allow_infinity=False), st.sampled_from(["{!r}", "{:,.3f}", "{:e}"])
)
def test_a_printed_number_is_read_whole_or_refused(number, form):
    text = form.format(number)
    output, whole = f"start\r\nrate: \x1b[1m{text}\x1b[0m ops\r\n", float(text.replace(",", ""))
    assert printed_value(r"^rate: (\S+) ops$", output).number == whole
    for careless in (r"rate: (-?\d+)", r"rate: (-?[\d.]+)", r"(-?[\d.]+) ops"):
        try:
            assert printed_value(careless, output).number == whole
        except Failed as error:
            assert "--value" in str(error)


@pytest.mark.parametrize(
    ("pattern", "output", "number", "scale"),
    [
        (r"took ([\d.]+)", "took 900ms", 0.9, "s"),
        (r"took ([\d.]+)", "took 2.7 s", 2.7, "s"),
        (r"took (\S+)", "took 12µs", 12e-6, "s"),
        (r"took ([\d.]+) ?m?s", "took 5 ms", 0.005, "s"),
        (r"took (\d+) ms", "took 12 ms", 12, "s"),
        (r"took (\d+)", "took 2 minutes", 120, "s"),
        (r"([\d.]+)s", "real\t2m54.300s", 174.3, "s"),
        (r"real (\S+)", "real 1h2m3s", 3723, "s"),
        (r"elapsed (\S+)", "elapsed 1:58.5", 118.5, "s"),
        (r"([\d.]+) \w+/op", "Sum-8  1000  1.5 µs/op", 1.5e-6, "s/op"),
        (r"rate ([\d.]+)", "rate 1.5 GiB/s", 1.5 * 2**30, "B/s"),
        (r"peak (\d+)", "peak 512 kB", 512_000, "B"),
        (r"steps: (\d+)", "steps: 2 850", 2850, ""),
        (r"steps: (\d+)", "steps: 1'234'567 items", 1234567, "item"),
        (r"steps: (\d+)", "steps: 1.234.567,5", 1234567.5, ""),
        (r"steps: (\d+) \d+", "steps: 950 120", 950, ""),
        (r"steps: (\d+)", "steps: 950 12", 950, " N"),
        (r"run-(\d+)", "run-7.", 7, ""),
    ],
)
def test_units_and_grouped_digits_are_read(pattern, output, number, scale):
    assert printed_value(pattern, output) == (pytest.approx(number), scale)


@pytest.mark.parametrize(
    ("output", "message"),
    [("t=1\nt=2", "one number"), ("t=0,5", "no number"), ("done", "ends with 'done'")],
)
def test_an_ambiguous_output_is_refused(output, message):
    with pytest.raises(Failed, match=message):
        printed_value(r"t=(\S+)", output)
