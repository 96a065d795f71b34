"""Real pretrained models, for tests only. They lie in a cache outside the project."""

import pytest


def pretrained(path):
    if not path.exists():
        pytest.skip(f"{path.name} is absent; run `python -m tools.fetch_test_models`")
    return path
