"""What the compiled loops may use of this CPU. `ONEDNN_MAX_CPU_ISA` caps them as it does oneDNN."""

from dataclasses import dataclass
from functools import cache

from perfkit.cpu import Bf16Path, this_cpu

_WITH_AVX512_BF16 = ("avx512_bf16", "amx")


@dataclass(frozen=True)
class Target:
    """`cpu` is LLVM's name for the instruction set, and `lanes` the floats in a register."""

    cpu: str
    lanes: int
    registers: int
    rounds_bf16: bool = False
    multiplies_bf16: bool = False
    has_matrix_unit: bool = False


@cache
def target_for(bf16_path: Bf16Path) -> Target:
    cpu, native = this_cpu(), bf16_path == "native"
    if native and cpu.instruction_set in _WITH_AVX512_BF16:
        # Intel's bf16 dot product does half the multiplications a cycle that its fp32 one does.
        return Target("x86-64-v4", 16, 32, True, "AMD" in cpu.model, cpu.instruction_set == "amx")
    if cpu.instruction_set in ("avx512", *_WITH_AVX512_BF16):
        return Target("x86-64-v4", 16, 32)
    if cpu.instruction_set == "avx2":
        return Target("x86-64-v3", 8, 16)
    return Target("", 4, 16 if cpu.instruction_set == "x86_64" else 32, has_matrix_unit=native)
