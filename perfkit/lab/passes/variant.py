"""Variants: which precision to aim for, and which rules are off; or a placement file."""

import os
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from perfkit.errors import PerfkitError
from perfkit.lab.passes.placement_file import Placement, read_placement


class Rule(StrEnum):
    SCALE_SKIP = "scale-skip"
    DATA_OPERANDS = "data-operands"
    SOFTMAX_SWISH = "softmax-swish"
    NHWC_ELEMENTWISE = "nhwc-elementwise"
    ONEDNN_CAST = "onednn-cast"
    ORPHANS = "orphans"
    SQUASH = "squash"


@dataclass(frozen=True)
class Variant:
    bf16: bool = True
    wide: bool = False
    off: frozenset[Rule] = frozenset()
    placement: Placement | None = None

    @property
    def name(self) -> str:
        if self.placement:
            return self.placement.name
        base = "bf16-wide" if self.wide else "bf16" if self.bf16 else "fp32"
        off = "+".join(rule for rule in Rule if rule in self.off)
        return f"{base}-no-{off}" if off else base

    @property
    def has_bf16(self) -> bool:
        return "bf16" in self.placement.precisions.values() if self.placement else self.bf16

    def has(self, rule: Rule) -> bool:
        return rule not in self.off


FP32 = Variant(bf16=False)
BF16 = Variant()
BF16_WIDE = Variant(wide=True)


class UnknownVariant(PerfkitError):
    """This release has no such variant or rule."""


def parse_variant(text: str | Path) -> Variant:
    if isinstance(text, Path) or Path(text).suffix.lower() == ".json" or os.sep in text:
        return Variant(placement=read_placement(Path(text)))
    name = text.strip().lower().replace("_", "-")
    for variant in (FP32, BF16, BF16_WIDE):
        if name == variant.name:
            return variant
    base, separator, rules = name.partition("-no-")
    if base == "bf16" and separator:
        return Variant(off=frozenset(_parse_rule(rule) for rule in rules.split("+")))
    if os.path.isfile(text):
        return Variant(placement=read_placement(Path(text)))
    raise UnknownVariant(
        f"unknown variant {text!r}; use fp32, bf16, bf16-wide, a placement file or "
        f"bf16-no-RULE[+RULE...], where RULE is one of: {', '.join(Rule)}"
    )


def _parse_rule(text: str) -> Rule:
    try:
        return Rule(text.removeprefix("no-"))
    except ValueError:
        raise UnknownVariant(f"unknown rule {text!r}; use one of: {', '.join(Rule)}") from None
