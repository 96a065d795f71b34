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
    with pytest.raises(perfkit.PerfkitError, match="skips itself"):
        perfkit.compare(*commits[:2], **options)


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


def test_a_command_that_cannot_see_the_commit_is_refused(c_project, monkeypatch):
    commits = [c_project.commit(returning(cost)) for cost in (10, 20)]
    subprocess.run(["make"], check=True, capture_output=True)
    monkeypatch.setenv("TREE", str(c_project.path))
    with pytest.raises(perfkit.PerfkitError, match="the working tree's program"):
        perfkit.compare(*commits, **MADE | {"command": '"$TREE/bench" main.c'})
    with pytest.raises(perfkit.PerfkitError, match="only what is committed"):
        perfkit.compare(*commits, command="./bench")
    probe = c_project.path / "main.c"
    os.utime(probe, (0, 1))
    probe.read_bytes()
    if probe.stat().st_atime:
        with pytest.raises(perfkit.PerfkitError, match="reads no file of the commit"):
            perfkit.compare(*commits, command="echo cost: 1", value=COST)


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
    assert printed_value(r"^rate: (\S+) ops$", output) == whole
    for careless in (r"rate: (-?\d+)", r"rate: (-?[\d.]+)", r"(-?[\d.]+) ops"):
        try:
            assert printed_value(careless, output) == whole
        except Failed as error:
            assert "--value" in str(error)


@pytest.mark.parametrize(
    ("output", "message"),
    [("t=1\nt=2", "one number"), ("t=0,5", "no number"), ("done", "ends with 'done'")],
)
def test_an_ambiguous_output_is_refused(output, message):
    with pytest.raises(Failed, match=message):
        printed_value(r"t=(\S+)", output)
