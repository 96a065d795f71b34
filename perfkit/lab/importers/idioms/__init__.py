"""Rewrites what exporters spell out into the ops that the passes have rules for."""

from perfkit.lab.importers.idioms.activations import gated_activation
from perfkit.lab.importers.idioms.layer_norm import layer_norm, layer_norm_affine
from perfkit.lab.importers.idioms.masks import with_finite_masks
from perfkit.lab.importers.idioms.matching import rewritten
from perfkit.lab.importers.idioms.scales import scale
from perfkit.lab.ir.graph import Graph
from perfkit.lab.ir.verify import verify


def recognise_idioms(graph: Graph) -> Graph:
    graph = with_finite_masks(graph.pruned())
    graph = rewritten(graph, gated_activation, layer_norm, layer_norm_affine)
    return verify(rewritten(graph, scale))
