"""What a suite's `describe_benchmark` hook returns."""

from typing import Literal

from pydantic import BaseModel, Field

MAX_NODES = 100_000
CONVERSION_OPS = ("quantize", "dequantize", "reorder")


class DescribedNode(BaseModel):
    name: str
    op: str
    precision: str = ""
    rule: str | None = None
    reason: str | None = None
    seconds: list[float] = []
    values: list[float] = []


class Description(BaseModel):
    version: Literal[1]
    nodes: list[DescribedNode] = Field(max_length=MAX_NODES)
    """In order of execution."""
