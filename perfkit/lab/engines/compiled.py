"""perfkit's placement, run by perfkit's own loops, which LLVM compiles for this CPU."""

from importlib import metadata

from perfkit.cpu import this_cpu
from perfkit.lab.engines import Engine, Program
from perfkit.lab.engines._lowered import LoweredProgram
from perfkit.lab.models.model import Model
from perfkit.lab.passes.pipeline import apply_variant
from perfkit.lab.passes.rewrite import Rewrite
from perfkit.lab.passes.variant import Variant
from perfkit.lab.runtime import onednn
from perfkit.lab.runtime.executable import Executable

_CAUSES = {
    "native": "this CPU's bf16 dot product is slower than fp32, so layers widen",
    "emulated": "without bf16 instructions, kernels emulate them in fp32",
    "widened": "without bf16 instructions, kernels compute in fp32 and round their results",
}


class CompiledEngine(Engine):
    name = "compiled"

    @property
    def version(self) -> str:
        return metadata.version("perfkit")

    @property
    def bf16_caveat(self) -> str | None:
        path = onednn.bf16_path()
        if path == "native" and this_cpu().has_fast_bf16:
            return None
        return f"bf16 is not expected to be faster here: {_CAUSES[path]} (bf16 path: {path})"

    def build(
        self,
        model: Model,
        variant: Variant,
        threads: int,
        *,
        fuse: bool = True,
        rewrite: Rewrite | None = None,
    ) -> Program:
        graph = apply_variant(model.graph, variant, fuse=fuse, rewrite=rewrite)
        return LoweredProgram(model, variant, Executable(graph))


ENGINE = CompiledEngine()
