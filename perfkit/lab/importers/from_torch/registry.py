"""How an ATen op is declared: one function, from all its schema's arguments to its results.

It may raise `InvalidOp` for a case that it does not cover, which then runs as an opaque node.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

from perfkit.lab.importers.building.builder import FoldingBuilder
from perfkit.lab.importers.building.emitter import Emitter
from perfkit.lab.importers.building.value import Value
from perfkit.lab.ir.spec import import_all
from perfkit.lab.ir.tensor_type import TensorType

Translator = Callable[..., Value | Sequence[Value]]
TranslatorT = TypeVar("TranslatorT", bound=Translator)

_TRANSLATORS: dict[str, Translator] = {}


class AtenEmitter(Emitter):
    """This emits one ATen op. `result` is the type that torch gives its first result."""

    def __init__(self, builder: FoldingBuilder, name: str, result: TensorType) -> None:
        super().__init__(builder, name)
        self.result = result


def aten_op(*overloads: str) -> Callable[[TranslatorT], TranslatorT]:
    """An overload is written `add.Tensor`, or `relu` for `relu.default`."""

    def declare(translator: TranslatorT) -> TranslatorT:
        for overload in overloads:
            _TRANSLATORS[f"aten.{overload}" + ("" if "." in overload else ".default")] = translator
        return translator

    return declare


def translators() -> Mapping[str, Translator]:
    import_all("perfkit.lab.importers.from_torch.ops")
    return _TRANSLATORS
