"""Says where an engine did something other than what was asked."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

from perfkit.lab.engines import Engine, Program
from perfkit.lab.ir.graph import Node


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
