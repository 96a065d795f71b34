"""perfkit's placement, run by the oneDNN primitives that torch offers, and by torch elsewhere."""

import re
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import replace
from functools import cached_property

import torch

from perfkit.errors import PerfkitError
from perfkit.lab.engines import Engine, Execution, Program, slow_bf16_caveat
from perfkit.lab.engines._lowered import LoweredProgram
from perfkit.lab.models.model import Model
from perfkit.lab.passes.pipeline import apply_variant
from perfkit.lab.passes.rewrite import Rewrite
from perfkit.lab.passes.variant import Variant
from perfkit.lab.runtime import onednn
from perfkit.lab.runtime.executable import Executable
from perfkit.lab.runtime.primitives import choose_primitive
from perfkit.shipped import onednn_log
from perfkit.shipped.libraries import captured_output


class OnednnProgram(LoweredProgram):
    @cached_property
    def executions(self) -> Mapping[str, Execution]:
        """Kernels and precisions are those that oneDNN itself logs in one run."""
        executions = dict(super().executions)
        # Leaving torch's context turns the log off, which must not happen to one that a user set.
        verbose = torch.backends.mkldnn.verbose(torch.backends.mkldnn.VERBOSE_ON)
        with captured_output() as read, nullcontext() if onednn_log.is_on() else verbose:
            logs: list[str] = []
            self._executable.probe(self.model.inputs, lambda *_: logs.append(read()))
        for node, log in zip(self.graph.nodes, logs, strict=True):
            for primitive in onednn_log.primitives(log)[:1]:
                dtype = primitive.dtype
                is_widened = node.precision == "bf16" and dtype != "bf16"
                executions[node.name] = replace(
                    executions[node.name],
                    kernel=str(primitive) + ", widened" * is_widened,
                    ran_as="widened" if is_widened else "bf16" if dtype == "bf16" else "fp32",
                )
        return executions


class OnednnEngine(Engine):
    name = "onednn"

    @cached_property
    def version(self) -> str:
        found = re.search(r"(?:MKL-DNN|oneDNN) v(\S+)", torch.__config__.show())
        return f"{found[1] if found else 'unknown'} (torch {torch.__version__})"

    @property
    def bf16_caveat(self) -> str | None:
        if onednn.bf16_path() != "widened":
            return slow_bf16_caveat("oneDNN")
        return (
            "bf16 is not expected to be faster here: oneDNN has no bf16 on this CPU, "
            "so the onednn engine widens to fp32 primitives (bf16 path: widened)"
        )

    def build(
        self,
        model: Model,
        variant: Variant,
        threads: int,
        *,
        fuse: bool = True,
        rewrite: Rewrite | None = None,
    ) -> Program:
        if onednn.ops() is None:
            raise PerfkitError("this build of torch has no oneDNN; install PyTorch's CPU build")
        graph = apply_variant(model.graph, variant, fuse=fuse, rewrite=rewrite)
        return OnednnProgram(model, variant, Executable(graph, choose=choose_primitive))


ENGINE = OnednnEngine()
