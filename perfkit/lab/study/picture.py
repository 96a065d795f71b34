"""Draws a graph as SVG, coloured by precision."""

import html
from pathlib import Path
from typing import Any

import pygraphviz

from perfkit.errors import PerfkitError
from perfkit.files import write_atomically
from perfkit.lab.ir.graph import Graph, Node
from perfkit.lab.passes.conversions import CONVERSION_OPS
from perfkit.lab.passes.fusion import fused_ops

MAX_NODES = 3000
# Blue and orange stay apart for colour-blind readers, and each node also says what it is.
_FILLS = {"bf16": "#ffd8a8", "fp32": "#cfe2ff", "conversion": "#e9ecef"}
_FONT = "Helvetica,Arial,sans-serif"
_LONGEST_NAME = 44


def draw(graph: Graph, names: set[str], other: Graph | None, title: str, path: Path) -> None:
    """Draw the named nodes between faint neighbours. Those that only `other` has are dashed."""
    picture = _Picture(title)
    picture.add(graph, [node for node in graph.nodes if node.name in names])
    if other is not None:
        gone = [node for node in other.nodes if node.name not in graph.node_names]
        picture.add(other, gone, style="dashed")
    write_atomically(path, picture.svg())


class _Picture:
    def __init__(self, title: str) -> None:
        key = "".join(f'<td bgcolor="{fill}">{name}</td>' for name, fill in _FILLS.items())
        heading = f'<<table border="0"><tr><td><b>{_text(title, 200)}</b></td>{key}</tr></table>>'
        self._dot = pygraphviz.AGraph(directed=True, strict=True, name="perfkit")
        self._dot.graph_attr.update(
            label=heading, labelloc="t", fontname=_FONT, ranksep=0.2, nodesep=0.2, mclimit=0.5
        )
        self._dot.node_attr.update(
            shape="box", fontname=_FONT, fontsize=11, height=0.2, margin="0.08,0.04"
        )
        self._dot.edge_attr.update(arrowsize=0.6, color="#666666")
        self._ids: dict[tuple[str, str], str] = {}

    def add(self, graph: Graph, nodes: list[Node], style: str = "solid") -> None:
        if len(nodes) > MAX_NODES:
            raise PerfkitError(
                f"{len(nodes)} nodes are too many to draw (the limit is {MAX_NODES}); "
                "use --against to draw only a difference"
            )
        for node in nodes:
            kind = "conversion" if node.op in (*CONVERSION_OPS, "reorder") else node.precision
            self._dot.add_node(
                self._id("node", node.name),
                label=_label(node, graph, is_conversion=kind == "conversion"),
                tooltip=_tooltip(f"{node.name}: {node.reason} ({node.rule})"),
                style=f"filled,rounded,{style}",
                fillcolor=_FILLS[kind],
                fontcolor="black",
                color="#444444",
            )
        for node in nodes:
            self._connect(node, graph, style)

    def svg(self) -> bytes:
        drawn: bytes = self._dot.draw(format="svg", prog="dot")
        return drawn

    def _connect(self, node: Node, graph: Graph, style: str) -> None:
        this = self._id("node", node.name)
        for value in node.inputs:
            if value in graph.producers:
                source = self._context("node", graph.producers[value].name)
                self._dot.add_edge(source, this, style=style)
            elif value not in graph.weights:
                self._dot.add_edge(self._context("input", value), this, style=style)
        readers = [("node", c.name) for value in node.outputs for c in graph.consumers(value)]
        readers += [("output", name) for name, v in graph.outputs.items() if v in node.outputs]
        for kind, name in readers:
            self._dot.add_edge(this, self._context(kind, name), style=style)

    def _context(self, kind: str, name: str) -> str:
        """Return the node if it is already drawn, or else draw a plain one for orientation."""
        if (kind, name) not in self._ids:
            look: dict[str, Any] = {"color": "#bbbbbb", "fontcolor": "#666666"}
            label = _text(name) if kind == "node" else f"{kind}: {_text(name)}"
            self._dot.add_node(self._id(kind, name), label=f"<{label} >", **look)
        return self._id(kind, name)

    def _id(self, kind: str, name: str) -> str:
        return self._ids.setdefault((kind, name), f"n{len(self._ids)}")


def _label(node: Node, graph: Graph, is_conversion: bool) -> str:
    if is_conversion:
        return f'<<font point-size="9">{node.op}</font>>'
    ops = " + ".join((node.op, *fused_ops(node)))
    shape = "×".join(map(str, graph.types[node.outputs[0]].shape))
    details = f'<font point-size="9">{_text(node.name)}<br/>{node.precision} {shape}</font>'
    return f"<<b>{ops}</b><br/>{details}>"


def _text(text: str, longest: int = _LONGEST_NAME) -> str:
    """Escape a user's name for one of Graphviz's HTML labels. A long one keeps its end."""
    text = text if len(text) <= longest else f"…{text[1 - longest :]}"
    return html.escape(_printable(text) or " ").replace("\\", "\\\\")


def _tooltip(text: str) -> str:
    return html.escape(_printable(text)).replace("\\", "/")


def _printable(text: str) -> str:
    return "".join(letter if letter.isprintable() else "\ufffd" for letter in text)
