"""How an ONNX op is declared: one function, from its operands and attributes to its results.

After the emitter, its positional parameters are the operands, None where one is left out. Its
keyword-only parameters are the attributes, so a node with any other attribute is refused.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

from perfkit.lab.importers.building.builder import FoldingBuilder
from perfkit.lab.importers.building.emitter import Emitter
from perfkit.lab.importers.building.value import Value
from perfkit.lab.ir.spec import import_all

Translator = Callable[..., Value | Sequence[Value]]
TranslatorT = TypeVar("TranslatorT", bound=Translator)

_TRANSLATORS: dict[str, Translator] = {}


class OnnxEmitter(Emitter):
    def __init__(self, builder: FoldingBuilder, name: str, opset: int, output_count: int) -> None:
        super().__init__(builder, name)
        self.opset = opset
        self.output_count = output_count


def onnx_op(*op_types: str) -> Callable[[TranslatorT], TranslatorT]:
    def declare(translator: TranslatorT) -> TranslatorT:
        _TRANSLATORS.update(dict.fromkeys(op_types, translator))
        return translator

    return declare


def translators() -> Mapping[str, Translator]:
    import_all("perfkit.lab.importers.from_onnx.ops")
    return _TRANSLATORS
