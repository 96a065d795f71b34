"""Data that is not ours to ship. It lies in `../shared`, or where PERFKIT_TEST_DATA points."""

import os
from pathlib import Path

import pytest

ROOT = Path(os.environ.get("PERFKIT_TEST_DATA", Path(__file__).parents[3] / "shared"))


def outside_data(relative):
    path = ROOT / relative
    if not path.exists():
        pytest.skip(f"the outside data {relative} is absent; set PERFKIT_TEST_DATA to its folder")
    return path
