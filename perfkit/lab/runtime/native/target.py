"""What the compiled loops may use of this CPU. `ONEDNN_MAX_CPU_ISA` caps them as it does oneDNN."""

from dataclasses import dataclass
from functools import cache

from perfkit.cpu import Bf16Path, cpu_flags, this_cpu

_WITH_AVX512_BF16 = ("avx512_bf16", "amx")
# What LLVM's x86-64-v3 assumes besides AVX2: its name for each feature, and the kernel's.
_LEVEL_3 = {"fma": "fma", "bmi": "bmi1", "bmi2": "bmi2", "f16c": "f16c", "lzcnt": "abm"}
_LEVEL_3 |= {"movbe": "movbe", "popcnt": "popcnt"}


@dataclass(frozen=True)
class Target:
    """`cpu` is LLVM's name for the instruction set, and `lanes` the floats in a register."""

    cpu: str
    lanes: int
    registers: int
    rounds_bf16: bool = False
    multiplies_bf16: bool = False
    has_matrix_unit: bool = False
    absent_features: tuple[str, ...] = ()

    @property
    def features(self) -> str:
        """Say how this CPU differs from `cpu`, in LLVM's notation."""
        absent = [f"-{feature}" for feature in self.absent_features]
        return ",".join(["+avx512bf16"] * self.rounds_bf16 + absent)


@cache
def target_for(bf16_path: Bf16Path) -> Target:
    cpu, native, flags = this_cpu(), bf16_path == "native", cpu_flags()
    absent = tuple(feature for feature, flag in _LEVEL_3.items() if flag not in flags)
    if cpu.instruction_set in ("avx512", *_WITH_AVX512_BF16) and not absent and "avx512cd" in flags:
        if native and cpu.instruction_set in _WITH_AVX512_BF16:
            has_amx = cpu.instruction_set == "amx"
            return Target("x86-64-v4", 16, 32, True, cpu.has_fast_bf16 and not has_amx, has_amx)
        return Target("x86-64-v4", 16, 32)
    if cpu.instruction_set in ("avx2", "avx512", *_WITH_AVX512_BF16):
        return Target("x86-64-v3", 8, 16, absent_features=absent)
    return Target("", 4, 16 if cpu.instruction_set == "x86_64" else 32, has_matrix_unit=native)
