import subprocess
import sys

from perfkit.cpu import this_cpu
from perfkit.tracker.doctor.problems import machine_problems, project_problems
from tests.support.commands import perfkit_json
from tests.support.untraceable import untraceable


def test_it_names_the_cpu_and_measures_the_noise(tmp_path):
    result = perfkit_json("doctor", "--budget", "1s", cwd=tmp_path)
    assert (result["machine"], result["bf16_path"]) == (this_cpu().kind, this_cpu().bf16_path)
    assert 0 < result["noise"]["resolution"] < result["noise"]["paired"]


def test_each_problem_of_a_machine_has_its_remedy(tmp_path):
    (tmp_path / "cpu0/cpufreq").mkdir(parents=True)
    (tmp_path / "cpu0/cpufreq/scaling_governor").write_text("powersave\n")
    found = {each.problem: each.remedy for each in machine_problems(tmp_path)}
    assert "cpupower" in found["the powersave governor varies the clock speed"]
    assert not any("tracing" in each for each in found)


def test_a_machine_that_allows_no_tracing_is_told_so():
    code = "from perfkit.tracker.doctor.problems import *; print(*machine_problems())"
    said = subprocess.check_output([sys.executable, "-c", code], preexec_fn=untraceable, text=True)
    assert "allows no tracing" in said


def test_a_project_without_suite_or_repository_is_told_so(tmp_path):
    (tmp_path / "asv.conf.json").write_text('{"repo": "."}')
    remedies = [each.remedy for each in project_problems(tmp_path / "asv.conf.json")]
    assert remedies == ['give it an __init__.py, or correct "benchmark_dir"', 'correct "repo"']
