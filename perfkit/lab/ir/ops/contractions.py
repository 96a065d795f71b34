"""Attention and Einstein sums."""

import re
from collections import Counter

from perfkit.lab.ir.inference import broadcast, require_float, require_same_dtype
from perfkit.lab.ir.spec import op, require
from perfkit.lab.ir.tensor_type import Shape, TensorType

_TERM = r"[a-zA-Z]*(\.\.\.)?[a-zA-Z]*"


@op("attention", roles={"mask": "shape"}, bf16="wide")
def attention(
    query: TensorType,
    key: TensorType,
    value: TensorType,
    mask: TensorType | None = None,
    *,
    scale: float | None = None,
    is_causal: bool = False,
) -> TensorType:
    """It works as torch's `scaled_dot_product_attention` does."""
    require_float(query)
    require_same_dtype(query, key, value, None if mask and mask.dtype == "bool" else mask)
    require(min(query.rank, key.rank, value.rank) >= 2, "takes at least 2 dimensions")
    fits = query.shape[-1] == key.shape[-1] and key.shape[-2] == value.shape[-2]
    require(fits, f"the query {query}, key {key} and value {value} do not fit together")
    batch = broadcast(query.shape[:-2], key.shape[:-2], value.shape[:-2])
    scores = (*batch, query.shape[-2], key.shape[-2])
    require(not mask or broadcast(scores, mask.shape) == scores, f"the mask {mask} does not fit")
    return query.with_shape((*batch, query.shape[-2], value.shape[-1]))


@op("einsum", bf16="wide")
def einsum(x: TensorType, *more: TensorType, equation: str) -> TensorType:
    require_same_dtype(x, *more)
    inputs, arrow, result = equation.partition("->")
    terms = inputs.split(",")
    readable = all(re.fullmatch(_TERM, term) for term in (*terms, result))
    require(readable and len(terms) == 1 + len(more), f"cannot read the equation {equation!r}")
    sizes: dict[str, Shape] = {".": ()}
    for term, operand in zip(terms, (x, *more), strict=True):
        for label, shape in _labelled(term, operand):
            sizes[label] = broadcast(sizes.get(label, ()), shape)
    if not arrow:
        counts = Counter(filter(str.isalpha, inputs))
        result = "..." + "".join(sorted(label for label in counts if counts[label] == 1))
    require(set(result) <= set(sizes), f"the result of {equation!r} has an index of its own")
    return x.with_shape(tuple(n for label in result.replace("...", ".") for n in sizes[label]))


def _labelled(term: str, operand: TensorType) -> list[tuple[str, Shape]]:
    """Pair each index of the term with its size. "." stands for the ellipsis and all its sizes."""
    front, ellipsis, back = term.partition("...")
    start, end = len(front), operand.rank - len(back)
    require(start <= end if ellipsis else start == end, f"{term!r} does not fit {operand}")
    named = zip(front + back, operand.shape[:start] + operand.shape[end:], strict=True)
    return [(".", operand.shape[start:end]), *((label, (size,)) for label, size in named)]
