"""Lets a project change the attributes of the placed nodes."""

from collections.abc import Callable
from dataclasses import replace

from perfkit.lab.ir.graph import Graph, Node
from perfkit.lab.ir.spec import InvalidOp, require, spec_of

Rewrite = Callable[[Node], Node]


def apply_rewrite(graph: Graph, rewrite: Rewrite) -> Graph:
    return graph.with_nodes([_checked(node, rewrite(node)) for node in graph.nodes])


def _checked(node: Node, rewritten: Node) -> Node:
    if rewritten is node:
        return node
    try:
        same_but_attrs = (
            isinstance(rewritten, Node) and replace(rewritten, attrs=node.attrs) == node
        )
        require(same_but_attrs, "a rewrite must return the node, or node.with_attrs(...)")
        return replace(node, attrs=spec_of(node.op).checked_attrs(rewritten.attrs))
    except InvalidOp as problem:
        raise node.error(str(problem)) from None
