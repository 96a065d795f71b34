"""A torch module under `torch.compile`, whose default back end is inductor. bf16 is autocast."""

import ast
import types
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import torch

from perfkit.shipped.arrays import Arrays
from perfkit.shipped.engines import Kernel, Session, Settings
from perfkit.shipped.engines.torch import TorchEngine, TorchSession
from perfkit.shipped.libraries import calling


class InductorSession(TorchSession):
    def __init__(self, spec: str, settings: Settings) -> None:
        super().__init__(spec, settings)
        self._eager = getattr(self._module, "_orig_mod", self._module)
        # A module that comes compiled keeps the options that it came with.
        if settings.options or self._eager is self._module:
            self._module = self._compiled({})

    def kernels(self, inputs: Arrays, runs: int) -> list[Kernel]:
        """The profiler sees inductor's own loops only in a build that announces them."""
        given = self._module.get_compiler_config() if hasattr(self._module, "_orig_mod") else {}  # type: ignore[attr-defined]
        announcing = {**(given or {}), "cpp.enable_kernel_profile": True}
        return self._profile(self._compiled(announcing), inputs, runs)

    def kernels_to_count(self, inputs: Arrays) -> list[Kernel]:
        return super().kernels(inputs, 1)

    def _compiled(self, options: dict[str, Any]) -> Callable[..., Any]:
        def call(*args: Any, **keywords: Any) -> Any:
            return eager(*args, **keywords)

        # torch gives up on code that it has compiled eight times, so each session has its own.
        eager, code = self._eager, call.__code__.replace()
        own = types.FunctionType(code, call.__globals__, closure=call.__closure__)
        given = {name: _literal(text) for name, text in self._settings.options.items()}
        with calling("torch", "compile the module", "check the names of its options"):
            return torch.compile(own, options=options | given or None)


def _literal(text: str) -> Any:
    with suppress(ValueError, SyntaxError):
        return ast.literal_eval(text.capitalize())
    return text


class InductorEngine(TorchEngine):
    name = "inductor"

    def load(self, spec: str, settings: Settings) -> Session:
        return (InductorSession if settings.optimized else TorchSession)(spec, settings)


ENGINE = InductorEngine()
