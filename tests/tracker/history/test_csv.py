import pytest
from hypothesis import given
from hypothesis import strategies as st

from perfkit.errors import PerfkitError
from perfkit.tracker.history.source import find_source, load_history

CLEAN = "benchmark,commit,value\nload,a,1.5\nload,b,1250.25\nsave,b,3\n"


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("csv") / "history.csv"

    def read(content):
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_history(find_source(csv=path))

    return read


def points(history):
    return [
        (series.key.benchmark, history.commits[position].hash, value)
        for series in history.series
        for position, value in zip(series.positions, series.values, strict=True)
    ]


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace("benchmark,commit,value", "Benchmark,COMMIT,Value"),
        CLEAN.replace("\n", ",,\n,,,,\n\n"),
        CLEAN.replace("1250.25", '"1,250.25"'),
        CLEAN + "save,c,\nsave,d,N/A\nsave,e,inf\nsave,f\n",
        "Nightly timings, 2024\n\n" + CLEAN,
        "sep=;\nvalue;note;commit;benchmark\n1,5;;a;load\n1.250,25;x;b;load\n3;;b;save",
        'benchmark,commit,value\nload,a,"1,5"\nload,b,"1 250,25"\nsave,b,"3,0E+00"\n',
    ],
    ids=range(15),
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(read, saved):
    assert points(read(saved)) == [("load", "a", 1.5), ("load", "b", 1250.25), ("save", "b", 3)]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "no column named benchmark or commit or value"),
        ("benchmark,commit,time\n", "no column named value;"),
        ("benchmark,commit,value,Value\n", "two columns named value"),
        (CLEAN + "load,c,1,5\n", "line 5: more cells"),
        (CLEAN + "load,c,12 ms\n", "line 5: '12 ms' is not a number"),
        (CLEAN + 'load,c,"1,5"\n', "line 5: '1,5' .* one decimal mark"),
        (CLEAN + ",c,1\n", "line 5: a value without"),
        (CLEAN + '"load,c,1\nload,d,2\n', "quote"),
        ('benchmark,commit,value\nload,a,"1,234"\n', "line 2: '1,234' may hold"),
        ("benchmark;commit;value\nload;a;987\nload;b;1.234\n", "line 3: '1.234' may hold"),
        ((CLEAN + "caf\xe9,c,1\n").encode("cp1252"), "save it as CSV UTF-8"),
    ],
    ids=range(11),
)
def test_what_cannot_be_read_names_its_cause(read, content, cause):
    with pytest.raises(PerfkitError, match=cause):
        read(content)


def test_names_that_look_alike_are_one_series(read):
    history = read("benchmark,commit,value\ncaf\xe9 x,a,1\ncafe\u0301\xa0x,b,2\n")
    assert points(history) == [("café x", "a", 1), ("café x", "b", 2)]


def test_a_header_alone_is_an_empty_history(read):
    assert read("benchmark,commit,value\n").series == []


def test_machines_are_series_and_repeats_count_as_their_median(read):
    history = read("benchmark,commit,value,machine\nx,a,1,m\nx,a,9,m\nx,a,2,m\nx,a,5,n\n")
    assert [(each.key.machine, *each.values) for each in history.series] == [("m", 2), ("n", 5)]


@pytest.mark.parametrize(
    "dates",
    [
        ("2024-01-02", "2024-01-03"),
        ("02.01.2024", "03.01.2024"),
        ("1/2/2024", "1/3/2024"),
        ("2 Jan 2024", "3 Jan 2024"),
        ("1704153600000", "1704240000000"),
    ],
)
def test_dates_in_any_spelling(read, dates):
    history = read("benchmark,commit,value,date\nx,a,1,{}\nx,b,1,{}\n".format(*dates))
    assert [commit.date for commit in history.commits] == [1704153600, 1704240000]


def test_rows_dated_newest_first_are_turned_round(read):
    history = read("benchmark,commit,value,date\nx,b,2,2024-01-03\nx,a,1,2024-01-02\n")
    assert points(history) == [("x", "a", 1), ("x", "b", 2)]
    assert "from new to old" in history.warnings[0]


@given(st.lists(st.lists(st.integers(0, 12), min_size=1, unique=True), max_size=4), st.booleans())
def test_each_series_keeps_the_order_of_its_own_rows(read, measured, agree):
    """Though each lacks some commits. Where they contradict each other, a warning says so."""
    orders = [sorted(each) if agree else each for each in measured]
    rows = [(f"s{at}", f"c{n}", n) for at, order in enumerate(orders) for n in order]
    text = "benchmark,commit,value\n" + "".join("{},{},{}\n".format(*row) for row in rows)
    history = read(text)
    assert sorted(points(history)) == sorted(rows)
    assert points(history) == rows or (not agree and "order" in history.warnings[0])


def test_names_that_differ_in_letter_case_alone_are_pointed_out(read):
    history = read(CLEAN + "Load,c,2\n")
    assert ("Load", "c", 2) in points(history)
    assert "'load' and 'Load'" in history.warnings[0]
    assert read(CLEAN).warnings == []


@pytest.mark.parametrize(
    ("units", "values", "events"),
    [
        (("ms", "us"), [2000, 2000], 0),
        (("Seconds", "ms"), [2000, 2000], 0),
        (("MB", "kB"), [2000, 2000], 0),
        (("", "ms"), [2, 2000], 0),
        (("boxes", "ms"), [2, 2000], 1),
    ],
)
def test_a_change_of_unit_is_converted_or_is_an_event(read, units, values, events):
    [series] = read("benchmark,commit,value,unit\nx,a,2,{}\nx,b,2000,{}\n".format(*units)).series
    assert (series.values.tolist(), len(series.events)) == (pytest.approx(values), events)


@pytest.mark.parametrize(
    ("days", "is_sorted"),
    [
        ([7, 8, 9, 1, 2, 3], True),
        ([9, 1, 2, 3, 4], True),
        ([1, 2, 3, 7, 8, 9, 4, 5, 6], True),
        ([5, 6, 7, 8, 9, 1, 2, 3, 4, 5, 6], True),
        ([1, 4, 5, 2, 6, 7], False),
    ],
)
def test_pasted_exports_go_by_date_and_a_stray_date_stays(read, days, is_sorted):
    rows = "".join(f"x,c{day},{day},2024-01-0{day}\n" for day in days)
    history = read("benchmark,commit,value,date\n" + rows)
    assert history.series[0].values.tolist() == (sorted(set(days)) if is_sorted else days)
    assert bool(history.warnings) == is_sorted
