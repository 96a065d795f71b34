"""Rewrites what exporters spell out into the ops that the passes have rules for."""

from perfkit.importers.idioms.activations import gated_activation
from perfkit.importers.idioms.layer_norm import layer_norm, layer_norm_affine
from perfkit.importers.idioms.masks import with_finite_masks
from perfkit.importers.idioms.matching import rewritten
from perfkit.importers.idioms.scales import scale
from perfkit.ir.graph import Graph
from perfkit.ir.verify import verify


def recognise_idioms(graph: Graph) -> Graph:
    graph = with_finite_masks(graph.pruned())
    graph = rewritten(graph, gated_activation, layer_norm, layer_norm_affine)
    return verify(rewritten(graph, scale))
