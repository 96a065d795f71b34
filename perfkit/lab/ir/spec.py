"""How an op is declared: one function, from operand types and attributes to result types.

Its positional parameters are the operands. Its keyword-only parameters are the attributes, and
their annotations and defaults are what validates them.
"""

import difflib
import inspect
import pkgutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from importlib import import_module
from typing import Any, Literal, TypeVar

from pydantic import TypeAdapter, ValidationError

from perfkit.lab.ir.tensor_type import TensorType

Role = Literal["data", "weight", "shape"]
# "listed": on Paddle's allow-list. "wide": safe in bf16, though Paddle leaves it out.
Bf16Support = Literal["listed", "wide", "never"]
Infer = Callable[..., TensorType | Sequence[TensorType]]
InferT = TypeVar("InferT", bound=Infer)

_SPECS: dict[str, "OpSpec"] = {}


class InvalidOp(Exception):
    """An op cannot take these operands or attributes. The catcher adds the node's name."""


def require(condition: object, problem: str) -> None:
    if not condition:
        raise InvalidOp(problem)


@dataclass(frozen=True)
class OpSpec:
    name: str
    infer: Infer
    roles: Mapping[str, Role]
    bf16: Bf16Support
    why_fp32: str
    integer_operand: str | None

    def operand_name(self, position: int) -> str:
        return self._operands[min(position, len(self._operands) - 1)].name

    def role(self, position: int) -> Role:
        return self.roles.get(self.operand_name(position), "data")

    @property
    def takes_list(self) -> bool:
        return any(operand.kind is operand.VAR_POSITIONAL for operand in self._operands)

    def checked_attrs(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """Return every attribute in its canonical form, with the defaults filled in."""
        for name in given:
            valid = ", ".join(self._attrs) or "none"
            require(name in self._attrs, f"unknown attribute {name!r}; it takes: {valid}")
        return {name: self._checked_attr(name, given) for name in self._attrs}

    def result_types(
        self, operands: Sequence[TensorType], attrs: Mapping[str, Any]
    ) -> tuple[TensorType, ...]:
        fewest, most = self._operand_counts
        if not fewest <= len(operands) <= most:
            names = ", ".join(operand.name for operand in self._operands)
            raise InvalidOp(f"has {len(operands)} inputs, but takes ({names}), {fewest} at least")
        results = self.infer(*operands, **attrs)
        return (results,) if isinstance(results, TensorType) else tuple(results)

    def _checked_attr(self, name: str, given: Mapping[str, Any]) -> Any:
        default, adapter = self._attrs[name]
        value = given.get(name, default)
        require(value is not inspect.Parameter.empty, f"needs the attribute {name!r}")
        try:
            return adapter.validate_python(value)
        except ValidationError as error:
            problem = error.errors()[0]["msg"]
            raise InvalidOp(f"attribute {name!r} cannot be {value!r:.60}: {problem}") from None

    @cached_property
    def _parameters(self) -> list[inspect.Parameter]:
        return list(inspect.signature(self.infer, eval_str=True).parameters.values())

    @cached_property
    def _operands(self) -> list[inspect.Parameter]:
        return [p for p in self._parameters if p.kind is not p.KEYWORD_ONLY]

    @cached_property
    def _operand_counts(self) -> tuple[int, float]:
        required = [p for p in self._operands if p.default is p.empty]
        fewest = sum(p.kind is not p.VAR_POSITIONAL for p in required)
        return fewest, float("inf") if self.takes_list else len(self._operands)

    @cached_property
    def _attrs(self) -> dict[str, tuple[Any, TypeAdapter[Any]]]:
        keywords = [p for p in self._parameters if p.kind is p.KEYWORD_ONLY]
        return {p.name: (p.default, TypeAdapter(p.annotation)) for p in keywords}


def op(
    *names: str,
    roles: Mapping[str, Role] | None = None,
    bf16: Bf16Support = "never",
    why_fp32: str = "it has no bf16 kernel",
    integer_operand: str | None = None,
) -> Callable[[InferT], InferT]:
    """Declare the ops `names`, typed by the decorated function.

    Operands that `roles` leaves out are data. `integer_operand` names what Paddle passes to the op
    as an integer tensor, where we keep an attribute.
    """

    def declare(infer: InferT) -> InferT:
        for name in names:
            if name in _SPECS:
                raise ValueError(f"the op {name} is declared twice")
            _SPECS[name] = OpSpec(name, infer, roles or {}, bf16, why_fp32, integer_operand)
        return infer

    return declare


def all_specs() -> Mapping[str, OpSpec]:
    import_all("perfkit.lab.ir.ops")
    return _SPECS


def spec_of(name: str) -> OpSpec:
    specs = all_specs()
    if name not in specs:
        longer = [known for known in sorted(specs) if known.startswith(name.lower())]
        similar = longer or difflib.get_close_matches(name.lower(), specs) or sorted(specs)
        raise InvalidOp(f"unknown op; use one such as: {', '.join(similar)}")
    return specs[name]


@cache
def import_all(package: str) -> None:
    for module in pkgutil.iter_modules(import_module(package).__path__):
        import_module(f"{package}.{module.name}")
