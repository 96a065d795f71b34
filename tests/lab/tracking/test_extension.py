import subprocess
import sys

from perfkit.cpu import Cpu
from perfkit.lab.tracking import extension as lab_extension
from perfkit.tracker.doctor.problems import project_problems
from perfkit.tracker.storage.records import Why
from tests.support.tracked_project import tracked_project


def report_in_a_new_process(project, prelude=""):
    script = f"""
import sys
{prelude}
import perfkit, perfkit.cli.main, perfkit.web.app
perfkit.cli.main.build_app()
print(perfkit.report(config=sys.argv[1]).index)
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script, project.config], check=True)
    pages = project.root.glob("**/*.html")
    return {page.name: page.read_text() for page in pages}


def test_the_lab_adds_its_page_and_its_section_without_torch(tmp_path):
    pages = report_in_a_new_process(tracked_project(tmp_path))
    assert "variants.html" in pages
    assert any("Where values first diverge" in page for page in pages.values())


def test_without_the_lab_the_tracker_reports_the_rest(tmp_path):
    hide = """
class Hider:
    def find_spec(name, *_):
        if name == "perfkit.lab.tracking":
            raise ModuleNotFoundError(name=name)
sys.meta_path.insert(0, Hider)
"""
    pages = report_in_a_new_process(tracked_project(tmp_path), hide)
    assert "index.html" in pages and "variants.html" not in pages
    assert not any("first diverge" in page for page in pages.values())


def test_a_stored_graph_keeps_its_attributes_and_its_json():
    graph = {"divergences": [{"node": "eps", "op": "scale", "error": 0.4}], "conversions_lost": []}
    why = Why(commit="c", author="Ada", message="", files=[], graph=graph)
    again = Why.model_validate_json(why.model_dump_json())
    assert again.graph.divergences[0].node == "eps"
    assert again.model_dump()["graph"] == graph


def test_doctor_speaks_of_bf16_only_in_a_project_that_has_models(tmp_path, monkeypatch):
    monkeypatch.setattr(lab_extension, "this_cpu", lambda: Cpu("Zen", "avx2", 2))
    (tmp_path / "asv.conf.json").write_text('{"repo": "."}')
    (tmp_path / "benchmarks").mkdir()

    def said(suite):
        (tmp_path / "benchmarks/__init__.py").write_text(suite)
        return " ".join(each.problem for each in project_problems(tmp_path / "asv.conf.json"))

    assert "bf16" not in said("def time_sort(): sorted([])")
    assert "bf16 is widened" in said("from perfkit.bench import Suite")
