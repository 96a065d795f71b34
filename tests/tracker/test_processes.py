import subprocess
import sys

import pytest

from perfkit.tracker.processes import error_line


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("\nx = = 1", "SyntaxError: invalid syntax (broken.py, line 2)"),
        ("1 / 0", "ZeroDivisionError: division by zero"),
    ],
)
def test_a_traceback_becomes_one_line(tmp_path, source, words):
    (tmp_path / "broken.py").write_text(source)
    command = [sys.executable, "-c", "import broken"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert error_line(done.stderr) == words
