"""Writes one function in LLVM's IR and compiles it. Its arguments come as a record of integers."""

import ctypes
import itertools
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from llvmlite import binding, ir
from torch import Tensor

from perfkit.lab.ir.graph import Array
from perfkit.lab.runtime.native.target import Target

# A value in LLVM's IR, or a number to stand for one.
Term = Any
INDEX, POINTER = ir.IntType(64), ir.PointerType()
SIGNATURE = ir.FunctionType(ir.VoidType(), [INDEX])
C_SIGNATURE = ctypes.CFUNCTYPE(None, ctypes.c_void_p)

_SERIAL_NUMBERS = itertools.count()
# A second engine for one target would replace the first in the cache, and free its code.
_COMPILING = threading.Lock()


@dataclass(frozen=True)
class Microkernel:
    """A microkernel is a compiled loop nest for one tile and dtype. Most sizes are arguments."""

    address: int
    fields: tuple[str, ...]

    def invocation(self, **arguments: Tensor | int) -> "Invocation":
        """A tensor stands for the address of its first element."""
        return Invocation(self.address, [arguments[name] for name in self.fields])

    def run(self, **arguments: Array | int) -> None:
        """Call it now, on this thread, for data whose address changes from run to run."""
        given = (arguments[name] for name in self.fields)
        record = np.array([a if isinstance(a, int) else a.ctypes.data for a in given], np.int64)
        C_SIGNATURE(self.address)(record.ctypes.data)


@dataclass(frozen=True)
class Invocation:
    """An invocation is a microkernel with the addresses and sizes of one call."""

    address: int
    arguments: list[Tensor | int]


@dataclass
class Loop:
    """To carry values to the next round, and out of the last, assign to `carried`."""

    index: Term
    step: Term
    carried: list[Term]


class MicrokernelWriter:
    """This builds a microkernel in LLVM IR. Addresses are integers, and strides are in bytes."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self._module = ir.Module()
        function = ir.Function(self._module, SIGNATURE, f"microkernel{next(_SERIAL_NUMBERS)}")
        function.attributes.add("nounwind")
        self.record = function.args[0]
        self._entry = ir.IRBuilder(function.append_basic_block())
        self._start = function.append_basic_block()
        self.builder = ir.IRBuilder(self._start)
        self._fields: list[str] = []

    def fields(self, names: str) -> list[Term]:
        """Declare arguments, by the names that `Microkernel.invocation` then takes."""
        first = len(self._fields)
        self._fields += names.split()
        return [self.integer_at(self.record, index) for index in range(first, len(self._fields))]

    def stack(self, size: int) -> Term:
        memory = self._entry.alloca(ir.ArrayType(ir.IntType(8), size))
        memory.align = 64
        return self._entry.ptrtoint(memory, INDEX)

    def offset(self, base: Term, *terms: tuple[Term, Term]) -> Term:
        """Return `base` plus the product of each pair."""
        total = index(base)
        for count, stride in terms:
            total = self.builder.add(total, self.builder.mul(index(count), index(stride)))
        return total

    def least(self, first: Term, second: Term) -> Term:
        return self.intrinsic("llvm.smin.i64", INDEX, index(first), index(second))

    def greatest(self, first: Term, second: Term) -> Term:
        return self.intrinsic("llvm.smax.i64", INDEX, index(first), index(second))

    def load(self, kind: Any, address: Term) -> Term:
        return self.builder.load(self.builder.inttoptr(address, POINTER), typ=kind, align=1)

    def store(self, value: Term, address: Term) -> None:
        self.builder.store(value, self.builder.inttoptr(address, POINTER), align=1)

    def prefetch(self, address: Term) -> None:
        """Prefetch into the second-level cache. Any address is safe."""
        for_reading, level, of_data = map(ir.IntType(32), (0, 2, 1))
        pointer = self.builder.inttoptr(address, POINTER)
        self.intrinsic("llvm.prefetch.p0", ir.VoidType(), pointer, for_reading, level, of_data)

    def integer_at(self, table: Term, position: Term) -> Term:
        return self.load(INDEX, self.offset(table, (position, 8)))

    def intrinsic(self, name: str, result: Any, *operands: Term) -> Term:
        signature = ir.FunctionType(result, [operand.type for operand in operands])
        function = self._module.globals.get(name) or ir.Function(self._module, signature, name)
        return self.builder.call(function, operands)

    @contextmanager
    def loop(
        self, stop: Term, step: Term = 1, *, start: Term = 0, carrying: Sequence[Term] = ()
    ) -> Iterator[Loop]:
        """Emit a counted loop, whose body runs at least once."""
        builder = self.builder
        before, body = builder.block, builder.append_basic_block()
        builder.branch(body)
        builder.position_at_end(body)
        initial = [index(start), *carrying]
        merged = [builder.phi(value.type) for value in initial]
        loop = Loop(merged[0], step, merged[1:])
        yield loop
        following = builder.add(merged[0], index(loop.step))
        for phi, first, later in zip(merged, initial, [following, *loop.carried], strict=True):
            phi.add_incoming(first, before)
            phi.add_incoming(later, builder.block)
        after = builder.append_basic_block()
        builder.cbranch(builder.icmp_signed("<", following, index(stop)), body, after)
        builder.position_at_end(after)

    @contextmanager
    def tiles(self, count: Term, size: int) -> Iterator[Term]:
        """Loop over the tiles' starts. The last overlaps its neighbour, and so needs no mask.

        `count` must be at least `size`.
        """
        last = self.offset(count, (size, -1))
        with self.loop(count, size) as loop:
            yield self.least(loop.index, last)

    def compile(self) -> Microkernel:
        self._entry.branch(self._start)
        self.builder.ret_void()
        self._module.triple = binding.get_process_triple()
        with _COMPILING:
            module = binding.parse_assembly(str(self._module))
            module.verify()
            engine = _engine(self.target.cpu, self.target.features)
            engine.add_module(module)
            engine.finalize_object()
            address = engine.get_function_address(self.builder.function.name)
        return Microkernel(address, tuple(self._fields))


def index(value: Term) -> Term:
    return INDEX(value) if isinstance(value, int) else value


@cache
def _engine(cpu: str, features: str) -> Any:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    machine = binding.Target.from_triple(binding.get_process_triple()).create_target_machine(
        cpu=cpu, features=features, jit=True
    )
    return binding.create_mcjit_compiler(binding.parse_assembly(""), machine)
