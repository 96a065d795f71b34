"""Attribute types that several ops share."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, NonNegativeInt, PositiveInt


def _as_pair(value: Any) -> Any:
    return (value, value) if isinstance(value, int | float) else value


def _as_four_sides(value: Any) -> Any:
    value = _as_pair(value)
    return (*value, *value) if isinstance(value, list | tuple) and len(value) == 2 else value


def _upper_case(value: Any) -> Any:
    return value.strip().upper() if isinstance(value, str) else value


# (height, width); one number stands for both.
Pair = Annotated[tuple[PositiveInt, PositiveInt], BeforeValidator(_as_pair)]
# (top, left, bottom, right); one number or (height, width) pads both ends alike.
Padding = Annotated[
    tuple[NonNegativeInt, NonNegativeInt, NonNegativeInt, NonNegativeInt],
    BeforeValidator(_as_four_sides),
]
DataFormat = Annotated[Literal["NCHW", "NHWC"], BeforeValidator(_upper_case)]
