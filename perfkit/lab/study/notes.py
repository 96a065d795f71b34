"""Says where an engine did something other than what was asked."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

from perfkit.lab.engines import Engine, Program
from perfkit.lab.ir.graph import Node
from perfkit.lab.models.model import Model
from perfkit.shipped.engines import ABLATE_REMEDY
from perfkit.shipped.sources import is_callable
from perfkit.shipped.torch_modules.own_settings import own_settings


def engine_notes(engine: Engine, programs: Sequence[Program]) -> list[str]:
    """Each note is one line for the user. All that concerns the CPU's bf16 is in the first."""
    said = []
    if engine.bf16_caveat and (engine.has_bf16 or any(each.variant.has_bf16 for each in programs)):
        said.append(engine.bf16_caveat)
    if unused := dict.fromkeys(each.variant.name for each in programs if each.bf16_unused):
        where = "" if said else f" on {engine.name} {engine.version}"
        said.append(f"no bf16 kernel ran{where} in: {', '.join(unused)}")
    notes = ["; ".join(said)] if said else []
    return notes + [note for each in programs for note in altered_attributes(engine, each)]


def own_engine(spec: str, notes: list[str]) -> bool:
    """Tell whether a model for which no engine was named must run on torch, and if so, say why."""
    if used := is_callable(spec) and own_settings(spec):
        notes.append(f"the module uses {' and '.join(used)}, so it runs as it is, on torch")
    return bool(used)


def model_notes(spec: str, model: Model, *, is_plain: bool = False) -> Iterator[str]:
    """Say where the lab's graph is not the user's model. `is_plain` spares a second trial call."""
    if used := not is_plain and is_callable(spec) and own_settings(spec):
        yield (
            f"the module uses {' and '.join(used)}, which the lab's graph of it leaves out; "
            "use --engine torch to run it as it is"
        )
    if rest := model.post_processing:
        if rest.untimed_ops:
            yield f"the lab's graph ends at NMS, so {rest.untimed_ops} op(s) after it are not timed"
        if rest.limits:
            limits = ", ".join(f"{n} at {a.item():g}" for n, a in sorted(rest.limits.items()))
            yield f"the lab's graph fixes {limits}"


def wrong_note(engine: str, version: str, error: float) -> str:
    has_passes = engine in ("paddle", "onnxruntime")
    return (
        f"fp32 on {engine} {version} is wrong: its error against the reference is {error:.2g}; "
        + (ABLATE_REMEDY if has_passes else "compare it with another engine or release")
    )


def changed_attrs(node: Node, program: Program) -> dict[str, Any]:
    """Return the attributes with which a node ran, where they differ from those it was given."""

    def is_same(given: Any, used: Any) -> bool:
        return (
            math.isclose(given, used, rel_tol=1e-5) if isinstance(given, float) else given == used
        )

    used = program.executions[node.name].attrs
    return {name: value for name, value in used.items() if not is_same(node.attrs[name], value)}


def altered_attributes(engine: Engine, program: Program) -> Iterator[str]:
    altered = [(n, attrs) for n in program.graph.nodes if (attrs := changed_attrs(n, program))]
    if altered:
        node, attrs = altered[0]
        name, used = next(iter(attrs.items()))
        more = f", and altered {len(altered) - 1} more node(s)" if altered[1:] else ""
        yield (
            f"in {program.variant.name}, {engine.name} {engine.version} changed the {name} of "
            f"{node.name} from {node.attrs[name]:g} to {used:g}{more}"
        )
