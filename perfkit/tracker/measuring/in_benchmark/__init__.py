"""Scripts that run in a benchmark's own Python.

That Python may be old and may lack perfkit, or hold the very commit of perfkit under test, so
they import only the standard library and asv_runner.
"""

from pathlib import Path

DIRECTORY = Path(__file__).parent
WORKER = DIRECTORY / "worker.py"
