import pytest

import perfkit
from perfkit.tracker.gate.text import as_markdown
from perfkit.tracker.secrets import masked
from tests.support.projects import Project, counting

SECRET = "s3cr3t-0123456789-abcdefghij"


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        (f"sent {SECRET}.", "sent ***."),
        (f"sent '{SECRET[:14]}...{SECRET[-13:]}'", "sent '***...***'"),
        ("line-two-of-a-key", "***"),
        ("https://ada:p@ss@example.org/x@y", "https://***@example.org/x@y"),
        (
            "https://example.org/?page=2&access_token=abc",
            "https://example.org/?page=2&access_token=***",
        ),
        ("{'Authorization': 'Bearer abc.def'}", "{'Authorization': 'Bearer ***'}"),
        (
            "disabled in /usr, by Ada Lovelace, us-intl",
            "disabled in /usr, by Ada Lovelace, us-intl",
        ),
    ],
)
def test_secrets_are_masked_and_other_text_is_not(monkeypatch, text, shown):
    variables = {
        "API_TOKEN": SECRET,
        "DEPLOY_KEY": "line-one-of-a-key\nline-two-of-a-key",
        "TOKENIZERS_PARALLELISM": "disabled",
        "GIT_AUTHOR_NAME": "Ada Lovelace",
        "KEYBOARD": "us-intl",
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert masked(text) == shown


@pytest.mark.slow
def test_no_secret_reaches_a_benchmark_or_outlives_its_failure(tmp_path, monkeypatch):
    suite = """
        import os, subject
        def track_own(): return len({"PERFKIT_TOKEN", "PERFKIT_NOTIFY"} & {*os.environ})
        def track_fetch():
            if subject.count() > 1: raise RuntimeError("x" * 270 + os.environ["API_TOKEN"])
            return 1
        track_own.perfkit = track_fetch.perfkit = {"exact": True}
    """
    monkeypatch.setenv("API_TOKEN", SECRET)
    monkeypatch.setenv("PERFKIT_TOKEN", "the-token-of-the-service")
    monkeypatch.setenv("PERFKIT_NOTIFY", "")
    project = Project(tmp_path, suite)
    commits = [project.commit(counting(value)) for value in (1, 2)]
    options = {"config": project.config, "no_build": True}
    comment = as_markdown(perfkit.compare(*commits, **options))
    assert "x***" in comment
    perfkit.nightly("main", **options)
    assert list(perfkit.history(config=project.config, bench="own").value) == [0, 0]
    files = (each for each in tmp_path.rglob("*") if each.is_file())
    assert not [each for each in files if SECRET[:6].encode() in each.read_bytes()]
