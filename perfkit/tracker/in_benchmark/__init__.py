"""Code that runs in other Pythons: the import guard, the worker, the tracer and the supervisor.

Such a Python may be old and may lack perfkit, or hold the very commit of perfkit under test, so
this code imports only the standard library and the benchmark framework.
"""

from pathlib import Path

DIRECTORY = Path(__file__).resolve().parent
SUPERVISOR = DIRECTORY / "perfkit_supervisor.py"
TRACER = DIRECTORY / "perfkit_tracer.py"
