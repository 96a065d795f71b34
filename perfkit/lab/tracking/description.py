"""Validates what a suite's `describe_benchmark` hook returns."""

from typing import Literal

from pydantic import BaseModel, Field

MAX_NODES = 100_000
CONVERSION_OPS = ("quantize", "dequantize", "reorder")
Attribute = bool | int | float | str | None


class DescribedNode(BaseModel):
    name: str
    op: str
    precision: str = ""
    rule: str | None = None
    reason: str | None = None
    kernel: str | None = None
    attrs: dict[str, Attribute] = {}
    result: str | None = None
    """The value of which `values` are samples, where fusion can make that differ."""
    seconds: list[float] = []
    values: list[float] = []


class Description(BaseModel):
    version: Literal[1]
    nodes: list[DescribedNode] = Field(max_length=MAX_NODES)
    """In order of execution."""
