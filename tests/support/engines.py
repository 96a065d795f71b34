"""Engines for tests, which skip where one is not installed or has no bf16 on this CPU."""

from functools import cache
from importlib.util import find_spec

import pytest

from perfkit.lab.engines import load_engine
from perfkit.lab.models.loader import load_model
from perfkit.lab.passes.variant import parse_variant
from perfkit.lab.runtime import onednn

SMALL = {"picodet": {"image": (1, 3, 128, 128)}, "resnet18": {"image": (1, 3, 64, 64)}}


def installed(name):
    if name in ("paddle", "openvino") and find_spec(name) is None:
        pytest.skip(f"the {name} extra is not installed")
    return load_engine(name)


def with_bf16(name):
    engine = installed(name)
    if not engine.has_bf16 or onednn.bf16_path() == "widened":
        pytest.skip(f"{name} has no bf16 kernels on this CPU; they need AVX-512")
    return engine


@cache
def small_model(name):
    return load_model(name, SMALL.get(name))


def built(engine, model, variant):
    model = small_model(model) if isinstance(model, str) else model
    return engine.build(model, parse_variant(variant), 1)
