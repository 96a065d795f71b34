from perfkit.tracker.gate.run import CompareResult
from perfkit.tracker.gate.text import as_markdown
from perfkit.tracker.storage.records import Comparison


def comment(benchmarks, **fields):
    sides = {"base": "a", "head": "b", "labels": ("a", "b"), "packages": [], "warnings": []}
    usual = {"verdict": "inconclusive", "skipped": {}, "bound": None}
    return as_markdown(CompareResult(benchmarks=benchmarks, **sides, **usual | fields))


def test_what_got_no_pair_is_unreached_and_not_quiet():
    unreached = Comparison.without_pairs("time_a", None).model_copy(update={"basis": "unreached"})
    text = comment([unreached] * 406, seconds_needed=650)
    assert "perfkit: 406 unreached" in text and "about 11 minutes more" in text
    assert "quiet" not in text


def test_a_comment_fits_github_however_long_the_names_and_notes_are():
    failing = [Comparison.without_pairs(f"{at}{'`' * 9000}", f"{at}" * 9000) for at in range(99)]
    text = comment(failing, skipped={f"{at}" * 9000: "x" * 9000 for at in range(99)})
    assert 1000 < len(text) < 65_000
