"""Draws a pruned trace's graph as SVG: a row for each node, in the order of the reasoning."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from html import escape
from itertools import groupby

import networkx as nx

from severa.agents.outputs import opening_with
from severa.learn.prune_traces.graphs import REVIEW, Node
from severa.learn.prune_traces.pruning import Pruned

_WIDTH, _MARGIN, _TOP, _ROW = 1080, 20, 112, 22
_LANES = 48, 88
_TEXT_X, _COLUMNS = 124, 88
_UNFOLDED = 200
_TOOLTIP = 1_000
_COLOURS = {"progress": "#2166ac", "review, kept": "#e09f00", "review, cut": "#c62828", "final answer": "#1b7837"}
_CUT, _GREY = "review, cut", "#666666"
PICTURE = opening_with(
    "a picture of `severa prune traces`", rf'<svg [^>]* width="{_WIDTH}" [^>]* role="img">\n<title>Line \d+, '
)


@dataclass(frozen=True)
class _Row:
    nodes: Sequence[Node]
    state: str
    lane: int
    """0 for what the answer depends on, 1 for side branches."""


def draw(pruned: Pruned, title: str = "") -> str:
    """One `<svg>` element with no script, style sheet, id or link, so that it is a file or a part of a page alike."""
    rows = _rows(pruned)
    height = _TOP + _ROW * len(rows) + _MARGIN // 2
    whole = sum(map(len, pruned.steps))
    cut = sum(len(row.nodes) for row in rows if row.state == _CUT)
    share = 1 - len(pruned.text) / whole if whole else 0
    figures = f"{pruned.nodes:,} nodes, {pruned.review_nodes:,} of them reviews. {cut:,} cut: {share:.0%} of the text."
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{height}" viewBox="0 0 {_WIDTH} {height}"'
        ' font-family="sans-serif" font-size="12" role="img">',
        f"<title>{_line(title or 'Reasoning graph', 200)}</title>",
        f'<rect width="{_WIDTH}" height="{height}" fill="#ffffff"/>',
        _text(_MARGIN, 26, _line(title or "Reasoning graph", 100), 'font-size="15" font-weight="bold"'),
        _text(_MARGIN, 46, _line(f"{figures} {pruned.failure}", 150), f'fill="{_GREY}"'),
        *_strip(pruned, rows, whole),
        *_legend(),
        *_edges(pruned, rows),
        *(_node(pruned, row, _y(position)) for position, row in enumerate(rows)),
        "</svg>\n",
    ]
    return "\n".join(parts)


def _rows(pruned: Pruned) -> list[_Row]:
    """In a large graph, neighbours of one state share a row."""
    graph = pruned.graph
    finals = [node for node, final in graph.nodes(data="final") if final]
    line = {above for node in finals for above in (node, *nx.ancestors(graph, node))}

    def look(node: Node) -> tuple[str, int]:
        own = graph.nodes[node]
        review = _CUT if "cut" in own else "review, kept"
        return "final answer" if node in finals else review if own["kind"] == REVIEW else "progress", node not in line

    ordered = sorted(graph, key=lambda node: min(graph.nodes[node]["steps"]))
    if len(ordered) <= _UNFOLDED:
        return [_Row([node], *look(node)) for node in ordered]
    return [_Row(list(nodes), *shared) for shared, nodes in groupby(ordered, look)]


def _strip(pruned: Pruned, rows: Sequence[_Row], whole: int) -> Iterator[str]:
    """The whole trace from left to right, to scale."""
    states = {index: row.state for row in rows for node in row.nodes for index in pruned.graph.nodes[node]["steps"]}
    x = float(_MARGIN)
    for state, indices in groupby(sorted(states), states.__getitem__):
        width = sum(len(pruned.steps[index]) for index in indices) / whole * (_WIDTH - 2 * _MARGIN)
        yield f'<rect x="{x:.2f}" y="56" width="{width:.2f}" height="16" fill="{_COLOURS[state]}"/>'
        x += width


def _legend() -> Iterator[str]:
    for position, state in enumerate(_COLOURS):
        x = _MARGIN + 6 + 120 * position
        yield _mark(state, x, 88) + _text(x + 12, 92, state, f'fill="{_GREY}"')
    hint = "The bar is the text, to scale. A line runs down to each node that uses another."
    yield _text(_WIDTH - _MARGIN, 92, hint, f'fill="{_GREY}" text-anchor="end"')


def _edges(pruned: Pruned, rows: Sequence[_Row]) -> Iterator[str]:
    positions = {node: position for position, row in enumerate(rows) for node in row.nodes}
    in_lane = [0, 0]
    ranks = []
    for row in rows:
        ranks.append(in_lane[row.lane])
        in_lane[row.lane] += 1
    for a, b in sorted({(positions[a], positions[b]) for a, b in pruned.graph.edges if positions[a] != positions[b]}):
        (x1, y1), (x2, y2) = ((_LANES[rows[end].lane], _y(end)) for end in (a, b))
        if x1 != x2:
            path = f"Q{(x1 + x2) // 2} {y1} {(x1 + x2) // 2} {y1 + 11}V{y2 - 11}Q{(x1 + x2) // 2} {y2} {x2} {y2}"
        elif ranks[b] == ranks[a] + 1:
            path = f"V{y2}"
        else:  # around the nodes in between
            bend = x1 + min(14 + 2 * abs(b - a), 36) * (1 if rows[a].lane else -1)
            path = f"C{bend} {y1} {bend} {y2} {x2} {y2}"
        colour = "#e8b4b4" if _CUT in (rows[a].state, rows[b].state) else "#8c96a0"
        yield f'<path d="M{x1} {y1}{path}" fill="none" stroke="{colour}" stroke-width="1.4"/>'


def _node(pruned: Pruned, row: _Row, y: int) -> str:
    nodes = [pruned.graph.nodes[node] for node in row.nodes]
    text = "".join(pruned.steps[index] for node in nodes for index in node["steps"])
    rules = sorted({rule for node in nodes for rule in node.get("cut", ())})
    note = (
        f"cut: {' and '.join(rules)} rule"
        if rules
        else next((f"kept: {n['spared']}" for n in nodes if "spared" in n), "")
    )
    label = f"[{len(nodes):,} nodes] " * (len(nodes) > 1) + str(nodes[0].get("summary") or text)
    style = f'fill="{_GREY}" text-decoration="line-through"' if rules else 'fill="#1a1a1a"'
    return (
        f"<g><title>{_line(text, _TOOLTIP)}</title>{_mark(row.state, _LANES[row.lane], y)}"
        + _text(_TEXT_X, y + 4, _line(label, _COLUMNS), f'font-family="monospace" {style}')
        + _text(_WIDTH - _MARGIN, y + 4, note, f'fill="{_COLOURS[_CUT] if rules else _GREY}" text-anchor="end"')
        + "</g>"
    )


def _mark(state: str, x: int, y: int) -> str:
    """The shapes differ as well as the colours."""
    colour = _COLOURS[state]
    if state == _CUT:
        return f'<path d="M{x - 5} {y - 5}l10 10m0 -10l-10 10" stroke="{colour}" stroke-width="2.5"/>'
    if state == "progress":
        return f'<circle cx="{x}" cy="{y}" r="5" fill="{colour}"/>'
    corners = "m-6 -6h12v12h-12z" if state == "final answer" else "m0 -7l7 7l-7 7l-7 -7z"
    return f'<path d="M{x} {y}{corners}" fill="{colour}"/>'


def _text(x: int, y: int, escaped: str, style: str) -> str:
    return f'<text x="{x}" y="{y}" {style}>{escaped}</text>' if escaped else ""


def _line(text: str, columns: int) -> str:
    """Escaped, without what XML cannot hold, and no wider than `columns`, of which a Chinese character takes two."""
    shown = ""
    for character in " ".join(text[: 4 * columns].split()):
        if (columns := columns - 1 - (unicodedata.east_asian_width(character) in "WF")) < 0:
            return escape(f"{shown[:-1]}…")
        shown += character if character.isprintable() else "\ufffd"
    return escape(shown)


def _y(position: int) -> int:
    return _TOP + _ROW * position + _ROW // 2
