"""Finds out whether a module compiles itself or turns autocast on."""

from collections.abc import Callable
from typing import Any

import torch

from perfkit.errors import PerfkitError
from perfkit.shipped.torch_modules.examples import Examples
from perfkit.shipped.torch_modules.user_code import call_factory, user_code


def own_settings(spec: str) -> list[str]:
    """Name those that one call uses. An import of the module into the lab would lose them."""
    found = set()

    class Watching(torch.overrides.TorchFunctionMode):
        def __torch_function__(
            self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
        ) -> Any:
            if torch.is_autocast_enabled("cpu"):
                found.add("autocast")
            return func(*args, **(kwargs or {}))

    try:
        with user_code(spec):
            module, given = call_factory(spec)
            examples = Examples(module, given, {})
            bound = examples.arguments_with(list(examples.tensors.values()))
            for stance in ("fail_on_recompile", "force_eager"):
                try:
                    with torch.no_grad(), torch.compiler.set_stance(stance), Watching():
                        module.eval()(*bound.args, **bound.kwargs)
                    break
                except Exception as error:  # Whatever runs the module next reports any other.
                    found.update(["torch.compile"] * ("fail_on_recompile" in str(error)))
    except PerfkitError as error:
        raise PerfkitError(f"{spec}: {error}") from error
    return sorted(found)
