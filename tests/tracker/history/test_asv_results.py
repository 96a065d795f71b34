import json
import math
import tarfile

import pytest

import perfkit
from perfkit.errors import PerfkitError
from perfkit.tracker.history.source import find_source, load_history
from tests.support.outside_data import outside_data
from tests.support.results import Results, commit


@pytest.fixture
def results(tmp_path):
    return Results(tmp_path / "results")


def values_of(history):
    return {series.key.benchmark: series.values.tolist() for series in history.series}


def test_parameters_match_by_value(results):
    results.describe("a.time_x", param_names=["size", "kind"], unit="seconds")
    results.write(0, {"a.time_x": [1, 2]}, params=[["1", "2"], ["'f'"]])
    results.write(1, {"a.time_x": [3, 4, 5]}, params=[["3", "2", "1"], ["'f'"]])
    history = results.history()
    assert values_of(history) == {
        "a.time_x(1, 'f')": [1, 5],
        "a.time_x(2, 'f')": [2, 4],
        "a.time_x(3, 'f')": [3],
    }
    assert history.series[0].params == {"size": "1", "kind": "'f'"}


def test_an_address_in_a_parameter_does_not_split_its_series(results):
    results.write(0, {"a.time_x": [1]}, params=[["<function f at 0x7f01>"]])
    results.write(1, {"a.time_x": [2]}, params=[["<function f at 0x7f99>"]])
    assert values_of(results.history()) == {"a.time_x(<function f>)": [1, 2]}


def test_format_1_in_each_of_its_forms(results):
    rows = {
        "time_bare": 1.5,
        "time_null": None,
        "time_object": {
            "result": [2, None],
            "params": [["1", "2"]],
            "stats": [{"number": 1}, None],
        },
        "time_all_failed": {"result": None, "params": [["1", "2"]]},
    }
    document = {"commit_hash": commit(0), "date": 1000, "results": rows, "version": 1}
    (results.path / "old").mkdir()
    (results.path / "old" / "abcdef12-py2.7.json").write_text(json.dumps(document))
    history = results.history()
    assert values_of(history) == {"time_bare": [1.5], "time_object(1)": [2]}
    assert history.series[0].key == ("time_bare", "old", "py2.7")
    assert history.series[0].unit == "seconds"


def test_failed_skipped_and_odd_values(results):
    odd = [1, None, math.nan, math.inf, "text", [1, 2], 0]
    history = results.extend({"time_x": odd, "time_y": [1] * 7}).history()
    assert values_of(history) == {"time_x": [1, 0], "time_y": [1] * 7}
    assert history.series[0].failed.tolist() == [1, 3, 4, 5]


@pytest.mark.parametrize(
    "damage",
    [
        b"",
        b'{"commit_hash": "ab", "resu',
        b"\xff\xfe\x00",
        b"[]",
        b"{}",
        b"[" * 100_000,
        b'{"commit_hash": "ab", "results": 3}',
        b'{"commit_hash": "ab", "results": {}, "version": 9}',
        b'{"commit_hash": "ab", "results": {}, "date": NaN}',
        b'{"commit_hash": "ab", "results": {"a": 1}, "version": 2, "result_columns": []}',
    ],
    ids=range(10),
)
def test_a_damaged_file_is_named_and_the_rest_is_used(results, damage):
    results.extend({"time_x": [1, 2]})
    path = results.write(2, {"time_x": 3})
    path.write_bytes(damage)
    history = results.history()
    assert values_of(history) == {"time_x": [1, 2]}
    [warning] = history.warnings
    assert path.name in warning


def test_a_damaged_list_of_benchmarks_costs_no_values(results):
    results.extend({"time_x": [1, 2]})
    (results.path / "benchmarks.json").write_text("{")
    history = results.history()
    assert history.points == 2
    assert "benchmarks.json" in history.warnings[0]


def test_a_commit_without_any_value_is_one_warning_and_no_alerts(results):
    review = results.extend({"time_x": [1, 1, None], "time_y": [1, 1, None]}).review()
    assert review.alerts == []
    [warning] = perfkit.alerts(results=results.path).warnings
    assert commit(2)[:8] in warning


def test_a_directory_one_level_off_names_the_right_one(results):
    results.describe("time_x").extend({"time_x": [1]})
    for wrong in (results.path.parent, results.path / "box"):
        with pytest.raises(PerfkitError, match=f"give {results.path}$"):
            load_history(find_source(results=wrong))


def test_bench_selects_by_name_and_parameters(results):
    results.write(0, {"time_x": [1, 2]}, params=[["'a'", "'b'"]])
    source = find_source(results=results.path)
    assert values_of(load_history(source, bench="'b'")) == {"time_x('b')": [2]}
    for pattern, cause in (("nothing", "no benchmark"), ("x(", "not a regular expression")):
        with pytest.raises(PerfkitError, match=cause):
            load_history(source, bench=pattern)


def test_the_frame_has_a_row_for_each_value(results):
    assert perfkit.history(results=results.path).empty
    results.extend({"time_x": [1, None, 3], "mem_y": [4, 5, 6]})
    frame = perfkit.history(results=results.path)
    assert frame["value"].tolist() == [4, 5, 6, 1, 3]
    last = frame.iloc[-1]
    assert (last["benchmark"], last["commit"], last["unit"]) == ("time_x", commit(2), "seconds")
    assert last["date"].isoformat() == "2023-11-16T22:13:20+00:00"


@pytest.mark.parametrize(("name", "tracks"), [("numpy", 3), ("pybamm", 1)])
def test_real_histories_load_whole(tmp_path, name, tracks):
    with tarfile.open(outside_data(f"asv-results/{name}.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    directory = tmp_path / name / "results"
    finite = 0
    for path in directory.glob("*/*-*.json"):
        for row in json.loads(path.read_text())["results"].values():
            listed = row["result"] if isinstance(row, dict) else row[0] if row else None
            finite += sum(value is not None and math.isfinite(value) for value in listed or ())
    history = load_history(find_source(results=directory))
    assert history.points == finite
    assert len({series.key[1:] for series in history.series}) == tracks
    assert not any("damaged" in warning for warning in history.warnings)
