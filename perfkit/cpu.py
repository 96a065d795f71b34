"""What kind of CPU this is, found without importing torch."""

import os
import platform
import re
import subprocess
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal

Bf16Path = Literal["native", "emulated", "widened"]

# Each instruction set that matters to oneDNN, best first, with the flags that it needs.
_INSTRUCTION_SETS = {
    "amx": {"amx_bf16"},
    "avx512_bf16": {"avx512_bf16"},
    "avx512": {"avx512f", "avx512bw", "avx512vl", "avx512dq"},
    "avx2": {"avx2"},
    "arm_bf16": {"bf16"},
}
_BF16_PATHS: dict[str, Bf16Path] = {
    "amx": "native",
    "avx512_bf16": "native",
    "arm_bf16": "native",
    "avx512": "emulated",
}
# The end of `Cpu.kind`.
_KIND = re.compile(r"(.*?)-(amx|avx512_bf16|avx512|avx2|arm_bf16|x86_64|aarch64|arm64)-(\d+)c\b")


@dataclass(frozen=True)
class Cpu:
    model: str
    instruction_set: str
    cores: int

    @property
    def bf16_path(self) -> Bf16Path:
        return _BF16_PATHS.get(self.instruction_set, "widened")

    @property
    def has_fast_bf16(self) -> bool:
        """Without AMX, Intel's bf16 dot product does half the multiplications of its fp32 one."""
        is_halved = self.instruction_set == "avx512_bf16" and "amd" not in self.model.lower()
        return self.bf16_path == "native" and not is_halved

    @property
    def kind(self) -> str:
        """asv's machine name: alike hardware shares a history, whatever its host is called."""
        model = re.sub(r"\((r|tm)\)|\bcpu\b|\bprocessor\b|@.*", "", self.model.lower())
        return "-".join([*re.findall(r"[a-z0-9]+", model), self.instruction_set, f"{self.cores}c"])


def cpu_of_kind(kind: str) -> Cpu | None:
    """The inverse of `Cpu.kind`; None for a machine to which its user gave another name."""
    found = _KIND.match(kind)
    return Cpu(found[1], found[2], int(found[3])) if found else None


def this_cpu() -> Cpu:
    model, flags = _model_and_flags()
    barred = _barred_by(os.environ.get("ONEDNN_MAX_CPU_ISA", "ALL").upper())
    usable = (
        name for name, needs in _INSTRUCTION_SETS.items() if needs <= flags and name not in barred
    )
    return Cpu(model, next(usable, platform.machine().lower()), os.cpu_count() or 1)


def cpu_flags() -> frozenset[str]:
    """The features that the kernel reports. A hypervisor may hide any one of them."""
    return _model_and_flags()[1]


def _barred_by(cap: str) -> set[str]:
    """The instruction sets above oneDNN's cap."""
    if cap == "SSE41" or cap == "AVX":
        return {"amx", "avx512_bf16", "avx512", "avx2"}
    if cap.startswith("AVX2"):
        return {"amx", "avx512_bf16", "avx512"}
    if cap in ("AVX512_CORE", "AVX512_CORE_VNNI"):
        return {"amx", "avx512_bf16"}
    return {"amx"} if cap.startswith("AVX") and "AMX" not in cap else set()


@cache
def _model_and_flags() -> tuple[str, frozenset[str]]:
    if platform.system() == "Darwin":
        command = ["sysctl", "-n", "machdep.cpu.brand_string"]
        return subprocess.check_output(command, text=True).strip(), frozenset()
    first_core = Path("/proc/cpuinfo").read_text().split("\n\n")[0]
    fields = dict(re.findall(r"^(.+?)\s*: (.*)$", first_core, re.MULTILINE))
    model = fields.get("model name") or f"Arm {fields.get('CPU part', '')}"
    if "cpu family" in fields and not re.search(r"\d{3}", model):
        # Hypervisors hide the part number, and "AMD EPYC" alone spans several generations.
        model += f" family {fields['cpu family']} model {fields['model']}"
    return model, frozenset((fields.get("flags") or fields.get("Features", "")).split())
