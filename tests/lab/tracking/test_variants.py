import re

import pytest

import perfkit
from perfkit.cpu import Cpu, cpu_of_kind, this_cpu
from perfkit.lab.tracking.tradeoffs import tradeoffs
from perfkit.lab.tracking.variants import variant_rows
from perfkit.tracker.storage.tables import GroupTiming
from tests.support.commands import perfkit as command
from tests.support.projects import Project
from tests.support.results import Results
from tests.support.tracked_project import CULPRIT, TIME, tracked_project


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return tracked_project(tmp_path_factory.mktemp("project"))


def test_rows_hold_the_newest_figures_with_fp32_first(project):
    rows = variant_rows(project.results.history().series)
    assert [(row.model, row.variant, row.error, row.memory) for row in rows] == [
        ("net", "fp32", 1e-6, None),
        ("net", "bf16", 0.04, None),
        ("net", "bf16-no-scale-skip", 0.05, None),
        ("net", "bf16-no-squash", 0.04, None),
    ]
    assert rows[1].time == pytest.approx(0.0104, rel=0.02)


def test_a_rule_is_judged_since_the_last_step_and_against_the_noise(project):
    [tradeoff] = tradeoffs(project.results.review(), [], [])
    effects = {effect.rule: effect.time for effect in tradeoff.rules}
    assert effects["scale-skip"].verdict == "within the noise"
    assert effects["squash"].verdict == "slower"
    assert effects["squash"].ratio == pytest.approx(0.0115 / 0.0104, rel=0.01)


def test_one_run_gives_no_verdict_and_a_failed_run_no_figure(tmp_path):
    params = [["'net'"], ["'bf16'", "'bf16-no-squash'", "'fp32'"]]
    results = Results(tmp_path).describe(TIME, params=params, param_names=["model", "variant"])
    results.write(0, {TIME: [1.0, 2.0, 3.0]}, params=params)
    results.write(1, {TIME: [1.0, 2.0, None]}, params=params)
    [tradeoff] = tradeoffs(results.review(), [], [])
    assert tradeoff.rules[0].time.verdict == "too few runs to tell"
    assert [row.time for row in tradeoff.rows] == [None, 1.0, 2.0]
    assert tradeoff.cpu is None


@pytest.mark.parametrize("instruction_set", ["amx", "avx512_bf16", "avx512", "avx2", "arm_bf16"])
def test_the_bf16_path_is_read_from_the_cpu_kind(instruction_set):
    for cpu in (Cpu("Some CPU", instruction_set, 8), this_cpu()):
        assert cpu_of_kind(cpu.kind).bf16_path == cpu.bf16_path
        assert cpu_of_kind(cpu.kind).has_fast_bf16 == cpu.has_fast_bf16


def test_the_page_says_that_bf16_is_not_expected_to_be_faster_off_native(project):
    index = perfkit.report(config=project.config).index
    page = (index.parent / "variants.html").read_text()
    assert "bf16 path widened" in page and "not expected to be faster" in page


def test_times_agree_with_their_ratio_and_too_few_runs_have_no_winner(tmp_path):
    params = [["'net'"], ["'fp32'", "'bf16'"]]
    results = Results(tmp_path).describe(TIME, params=params, param_names=["model", "variant"])
    for commit, times in enumerate([[60.0, 77.0], [61.0, 78.0], [60.5, 77.5], [76.7, 63.4]]):
        results.write(commit, {TIME: times}, params=params)
    [tradeoff] = tradeoffs(results.review(), [], [])
    fp32, bf16 = (row.time for row in tradeoff.rows)
    assert bf16 / fp32 == pytest.approx(tradeoff.against_first["bf16"].ratio)
    assert (tradeoff.fastest, tradeoff.against_first["bf16"].interval) == (None, None)
    for commit in range(4, 12):
        results.write(commit, {TIME: [76.7, 63.4]}, params=params)
    assert tradeoffs(results.review(), [], [])[0].fastest == "bf16"


def test_each_engine_has_rows_of_its_own(tmp_path):
    params = [["'net'"], ["'fp32'"], ["'compiled'", "'onednn'"]]
    names = ["model", "variant", "engine"]
    results = Results(tmp_path).describe(TIME, params=params, param_names=names)
    results.write(0, {TIME: [1.0, 2.0]}, params=params)
    found = [(each.engine, each.rows[0].time) for each in tradeoffs(results.review(), [], [])]
    assert found == [("onednn", 2.0), ("compiled", 1.0)]


# A simulated machine whose pace differs between processes, so that separate timings mislead.
UNSTEADY_SUITE = """
    import subject

    class Nets:
        params = [["net"], ["fp32", "bf16", "bf16-no-squash", "lacking"]]
        param_names = ["model", "variant"]
        number, rounds, repeat, warmup_time = 1, 1, 2, 0
        state = {"now": 0.0}

        def timer(self):
            return self.state["now"]

        def setup(self, model, variant):
            if variant == "lacking":
                raise NotImplementedError
            self.state.setdefault("pace", 4 if variant == "bf16" else 1)

        def time_inference(self, model, variant):
            self.state["now"] += subject.SECONDS[variant] * self.state["pace"]
"""


def test_the_nightly_times_variants_in_alternation_for_its_table_and_the_page(tmp_path):
    project = Project(tmp_path, UNSTEADY_SUITE)
    seconds = {"fp32": 0.1, "bf16": 0.05, "bf16-no-squash": 0.08}
    project.commit({"subject/__init__.py": f"SECONDS = {seconds}"})
    done = command("nightly", "--no-build", "--config", project.config)
    history = perfkit.history(config=project.config).set_index("benchmark")["value"]
    assert history["suite.Nets.time_inference('net', 'bf16')"] == pytest.approx(0.2)
    assert re.search(r"net +compiled +bf16 +50 ms +-50%", done.stdout)
    page = (tmp_path / "reports/variants.html").read_text()
    assert "+60%" in page and "From 21 rounds" in page and ", timed apart" not in page
    assert (
        "in alternation" not in command("nightly", "--no-build", "--config", project.config).stderr
    )


def test_alternated_times_from_before_a_step_are_not_used(project):
    review = project.results.review()
    keys = [row.series["time"].key for row in variant_rows(review.history.series)]

    def ratio_from(commit):
        timings = [
            GroupTiming(**key._asdict(), commit=commit, at=1, seconds=[1.0 + index] * 9)
            for index, key in enumerate(keys)
        ]
        return tradeoffs(review, [], timings)[0].against_first["bf16"]

    fresh, stale = ratio_from(project.commits[-1]), ratio_from(project.commits[CULPRIT - 1])
    assert (fresh.ratio, fresh.is_alternated) == (pytest.approx(2), True)
    assert stale.ratio < 1 and not stale.is_alternated


@pytest.mark.parametrize(
    ("error", "int8_kernels", "is_wrong"),
    [(2e-6, 0, False), (0.06, 0, True), (0.06, 9, False), (0.85, 9, True)],
)
def test_fp32_that_was_always_far_from_its_reference_is_wrong(
    error, int8_kernels, is_wrong, tmp_path
):
    params, results = [["'net'"], ["'fp32'"]], Results(tmp_path)
    values = {"s.S.track_error": [error], "s.S.track_int8_kernels": [int8_kernels]}
    for name in values:
        results.describe(name, params=params, param_names=["model", "variant"])
    results.write(0, values, params=params)
    assert [row.is_wrong for row in variant_rows(results.history().series)] == [is_wrong]
