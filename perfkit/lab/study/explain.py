"""Says which precision each node got, under which rule, and which kernel runs it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from perfkit.cpu import Bf16Path
from perfkit.errors import PerfkitError
from perfkit.files import output_path
from perfkit.lab.engines import DEFAULT_ENGINE, Program, any_engine, load_engine
from perfkit.lab.importers.json_graph_writer import save_json_graph
from perfkit.lab.ir.graph import Node
from perfkit.lab.ir.tensor_type import Shapes
from perfkit.lab.passes.variant import FP32, Variant, parse_variant
from perfkit.lab.runtime import onednn
from perfkit.lab.runtime.threads import using_threads
from perfkit.lab.study.as_is import EngineSetup, in_variant, refuse_lab_options
from perfkit.lab.study.input_files import loaded_samples
from perfkit.lab.study.notes import changed_attrs, engine_notes, model_notes, own_engine
from perfkit.lab.study.picture import draw
from perfkit.lab.study.sparing import sparing_reads
from perfkit.shipped.choice import engine_for, is_as_is
from perfkit.shipped.inputs import InputFiles, input_files
from perfkit.shipped.model import ShippedModel, count_kernels


@dataclass(frozen=True)
class NodeExplanation:
    """`precision` is what was asked for, and `ran_as` what the engine did, if it says.

    `fused` lists the ops that the node took in, such as a residual add or an activation.
    `changed_attrs` has the attributes that the engine altered, with the values that it used.
    For a model that runs as it is, a node is a kernel that ran, and it has no rule or reason.
    """

    name: str
    op: str
    precision: str
    rule: str
    reason: str
    kernel: str
    fused: tuple[str, ...]
    ran_as: str | None
    changed_attrs: dict[str, Any]


@dataclass(frozen=True)
class Explanation:
    """With `against`, `nodes` holds only the nodes that differ, and `against_nodes` the other
    variant's side of the difference. `op_counts` always covers the whole graph."""

    model: str
    variant: str
    bf16_path: Bf16Path
    op_counts: dict[str, int]
    nodes: tuple[NodeExplanation, ...]
    against: str | None
    against_nodes: tuple[NodeExplanation, ...]
    engine: str
    engine_version: str
    means: tuple[str, ...]
    notes: tuple[str, ...]
    as_is: bool


def explain(
    model: str | Path,
    *,
    variant: str | Path | None = None,
    against: str | Path | None = None,
    shapes: Shapes | None = None,
    fuse: bool = True,
    svg: str | Path | None = None,
    save_graph: str | Path | None = None,
    engine: str | None = None,
    input: InputFiles = None,
    as_is: bool = False,
    options: Mapping[str, object] | None = None,
    without_passes: str | Sequence[str] = (),
) -> Explanation:
    """`svg` draws the variant; `save_graph` writes the model, before any pass, as a JSON graph."""
    spec, files, setup = str(model), input_files(input), EngineSetup(as_is, options, without_passes)
    chosen, name = parse_variant(variant or "bf16"), engine and any_engine(engine)
    rival = None if against is None else parse_variant(against)
    notes: list[str] = []
    if is_as_is(spec, name, asked=setup.is_asked) or (not name and own_engine(spec, notes)):
        refuse_lab_options(no_fuse=not fuse, svg=svg, save_graph=save_graph)
        shipped = ShippedModel(spec, engine_for(spec, name), shapes, files)
        if variant is None and (lack := shipped.engine.lacks_bf16):
            chosen, notes = FP32, [*notes, lack]
        return _explain_as_is(shipped, setup, chosen, rival, notes)
    if save_graph is not None:
        save_graph = output_path(save_graph, sparing=[model, variant, against, *files])
    if svg is not None:
        svg = output_path(svg, sparing=[model, variant, against, *files, save_graph])
        if svg.suffix.lower() not in ("", ".svg"):
            raise PerfkitError(f"cannot draw {svg}: the picture is an SVG; end its name in .svg")
    runner, variants = load_engine(name or DEFAULT_ENGINE), [chosen, rival] if rival else [chosen]
    means = [text for each in variants for text in runner.means(each)]
    with sparing_reads(save_graph, svg):
        loaded = loaded_samples(spec, shapes, files)[0]
    with using_threads(1):
        programs = [runner.build(loaded, each, 1, fuse=fuse) for each in variants]
        program, other = programs[0], programs[1] if rival else None
        shown = _differing_nodes(program, other)
    if save_graph is not None:
        save_json_graph(loaded.graph, save_graph)
    if svg is not None:
        title = f"{model}: {chosen.name}" + (f" against {rival.name} (dashed)" if rival else "")
        names = {node.name for node in shown}
        draw(program.graph_as_run, names, other.graph_as_run if other else None, title, svg)
    return Explanation(
        model=str(model),
        variant=chosen.name,
        bf16_path=onednn.bf16_path(),
        op_counts=dict(Counter(node.op for node in program.graph.nodes).most_common()),
        nodes=_explained(shown, program),
        against=rival.name if rival else None,
        against_nodes=_explained(_differing_nodes(other, program), other) if other else (),
        engine=runner.name,
        engine_version=runner.version,
        means=tuple(dict.fromkeys(means)),
        notes=(*engine_notes(runner, programs), *model_notes(spec, loaded, is_plain=not name)),
        as_is=False,
    )


def _explain_as_is(
    model: ShippedModel,
    setup: EngineSetup,
    chosen: Variant,
    rival: Variant | None,
    notes: list[str],
) -> Explanation:
    engine = model.engine
    base = setup.settings(engine, model.spec, 1)
    sides = []
    for settings in [in_variant(base, each) for each in (chosen, rival) if each]:
        if settings.bf16 and engine.lacks_bf16:
            raise PerfkitError(f"{engine.lacks_bf16}; use --variant fp32, or another engine")
        with using_threads(1):
            session = model.load(settings)
            session.run(model.inputs)
            kernels = session.kernels(model.inputs, 1)
        if settings.bf16 and not count_kernels(kernels, "bf16"):
            notes.append(f"{engine.name} {engine.version} reports no bf16 kernel in: bf16")
        sides.append(
            [
                NodeExplanation(
                    k.name, k.op, k.precision or "", "", "", k.implementation, (), k.precision, {}
                )
                for k in kernels
            ]
        )
    ours, theirs = sides[0], sides[1] if rival else []
    return Explanation(
        model=model.spec,
        variant=chosen.name,
        bf16_path=onednn.bf16_path(),
        op_counts=dict(Counter(node.op for node in ours).most_common()),
        nodes=tuple(node for node in ours if node not in theirs),
        against=rival.name if rival else None,
        against_nodes=tuple(node for node in theirs if node not in ours),
        engine=engine.name,
        engine_version=engine.version,
        means=(),
        notes=tuple(notes),
        as_is=True,
    )


def _differing_nodes(program: Program, other: Program | None) -> list[Node]:
    """List the nodes that `other` lacks, or has in another precision or fused otherwise."""

    def essence(node: Node, of: Program) -> tuple[object, ...]:
        done = of.executions[node.name]
        return node.op, node.precision, done.ran_as, done.fused

    theirs = {node.name: essence(node, other) for node in other.graph.nodes} if other else {}
    return [node for node in program.graph.nodes if theirs.get(node.name) != essence(node, program)]


def _explained(nodes: list[Node], program: Program) -> tuple[NodeExplanation, ...]:
    def explanation(node: Node) -> NodeExplanation:
        done = program.executions[node.name]
        return NodeExplanation(
            name=node.name,
            op=node.op,
            precision=node.precision,
            rule=str(node.rule),
            reason=node.reason,
            kernel=done.kernel,
            fused=done.fused,
            ran_as=done.ran_as,
            changed_attrs=changed_attrs(node, program),
        )

    return tuple(map(explanation, nodes))
