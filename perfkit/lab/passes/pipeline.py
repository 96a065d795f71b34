"""The passes, in order."""

from perfkit.lab.ir.graph import Graph
from perfkit.lab.ir.verify import verify
from perfkit.lab.passes import fusion
from perfkit.lab.passes.conversions import insert_conversions
from perfkit.lab.passes.layout import insert_reorders
from perfkit.lab.passes.pinning import check_fit, pin, with_borders_as_outputs
from perfkit.lab.passes.placement import mark, revert_orphans
from perfkit.lab.passes.rewrite import Rewrite, apply_rewrite
from perfkit.lab.passes.squash import squash
from perfkit.lab.passes.variant import Rule, Variant


def apply_variant(
    graph: Graph, variant: Variant, *, fuse: bool = True, rewrite: Rewrite | None = None
) -> Graph:
    """Run all the passes for this variant, and verify the graph after each."""
    graph = verify(insert_conversions(place(graph, variant, fuse=fuse, rewrite=rewrite)))
    if variant.has(Rule.SQUASH):
        graph = verify(squash(graph))
    return verify(insert_reorders(graph, variant))


def place(graph: Graph, variant: Variant, *, fuse: bool, rewrite: Rewrite | None) -> Graph:
    """Give each node its precision, and insert no conversion yet."""
    original, placement = graph, variant.placement
    if placement:
        check_fit(graph, placement)
        graph = with_borders_as_outputs(graph, placement)
    if fuse:
        graph = verify(fusion.fuse(graph, variant))
    graph = verify(pin(graph, original, placement) if placement else mark(graph, variant))
    if variant.has(Rule.ORPHANS) and not placement:
        graph = verify(revert_orphans(graph))
    return verify(apply_rewrite(graph, rewrite)) if rewrite else graph
