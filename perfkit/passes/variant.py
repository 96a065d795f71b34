"""Variants: which precision to aim for, and which rules are off."""

from dataclasses import dataclass
from enum import StrEnum

from perfkit.errors import PerfkitError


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

    @property
    def name(self) -> str:
        base = "bf16-wide" if self.wide else "bf16" if self.bf16 else "fp32"
        off = "+".join(rule for rule in Rule if rule in self.off)
        return f"{base}-no-{off}" if off else base

    def has(self, rule: Rule) -> bool:
        return rule not in self.off


FP32 = Variant(bf16=False)
BF16 = Variant()
BF16_WIDE = Variant(wide=True)


class UnknownVariant(PerfkitError):
    """A variant or a rule that this release does not have."""


def parse_variant(text: str) -> Variant:
    name = text.strip().lower().replace("_", "-")
    for variant in (FP32, BF16, BF16_WIDE):
        if name == variant.name:
            return variant
    base, separator, rules = name.partition("-no-")
    if base != "bf16" or not separator:
        raise UnknownVariant(
            f"unknown variant {text!r}; use fp32, bf16, bf16-wide or bf16-no-RULE[+RULE...], "
            f"where RULE is one of: {', '.join(Rule)}"
        )
    return Variant(off=frozenset(_parse_rule(rule) for rule in rules.split("+")))


def _parse_rule(text: str) -> Rule:
    try:
        return Rule(text.removeprefix("no-"))
    except ValueError:
        raise UnknownVariant(f"unknown rule {text!r}; use one of: {', '.join(Rule)}") from None
