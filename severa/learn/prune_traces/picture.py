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
from severa.learn.prune_traces.pruning import PrunedTrace

# The layout, in pixels.
_WIDTH = 1080
_MARGIN = 20
_HEADER_HEIGHT = 112
_ROW_HEIGHT = 22
_LANE_X = (48, 88)
_TEXT_X = 124

_LABEL_COLUMNS = 88
_TOOLTIP_COLUMNS = 1_000
_MOST_UNFOLDED_NODES = 200
"""In a larger graph, neighbours that look alike share a row."""

_CUT = "review, cut"
_GREY = "#666666"
_EDGE_COLOUR = "#8c96a0"
_CUT_EDGE_COLOUR = "#e8b4b4"
_COLOURS = {"progress": "#2166ac", "review, kept": "#e09f00", _CUT: "#c62828", "final answer": "#1b7837"}
"""By the state of a node, as the legend words it."""

PICTURE = opening_with(
    "a picture of `severa prune traces`", rf'<svg [^>]* width="{_WIDTH}" [^>]* role="img">\n<title>Line \d+, '
)
"""Recognises an earlier picture, which a new one may replace."""


@dataclass(frozen=True)
class _Row:
    """One line of the picture."""

    nodes: Sequence[Node]
    state: str
    lane: int
    """0 for what the answer depends on, 1 for side branches."""


def draw(pruned: PrunedTrace, title: str = "") -> str:
    """The picture as one `<svg>` element. It has no script, style sheet, id or link, so it can be part of a page."""
    title = title or "Reasoning graph"
    rows = _rows(pruned)
    height = _HEADER_HEIGHT + _ROW_HEIGHT * len(rows) + _MARGIN // 2
    characters = sum(map(len, pruned.steps))
    cut_nodes = sum(len(row.nodes) for row in rows if row.state == _CUT)
    cut_share = 1 - len(pruned.text) / characters if characters else 0
    caption = (
        f"{pruned.nodes:,} nodes, {pruned.review_nodes:,} of them reviews. "
        f"{cut_nodes:,} cut: {cut_share:.0%} of the text. {pruned.failure}"
    )
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{height}" viewBox="0 0 {_WIDTH} {height}"'
        ' font-family="sans-serif" font-size="12" role="img">',
        f"<title>{_escaped_line(title, 200)}</title>",
        f'<rect width="{_WIDTH}" height="{height}" fill="#ffffff"/>',
        _text(_MARGIN, 26, _escaped_line(title, 100), 'font-size="15" font-weight="bold"'),
        _text(_MARGIN, 46, _escaped_line(caption, 150), f'fill="{_GREY}"'),
        *_bar(pruned, rows, characters),
        *_legend(),
        *_edges(pruned, rows),
        *(_row(pruned, row, _y(position)) for position, row in enumerate(rows)),
        "</svg>\n",
    ]
    return "\n".join(parts)


def _rows(pruned: PrunedTrace) -> list[_Row]:
    """A row for each node. In a large graph, neighbours of one state and lane share a row."""
    graph = pruned.graph
    finals = [node for node, final in graph.nodes(data="final") if final]
    main_line = set(finals)
    for node in finals:
        main_line |= nx.ancestors(graph, node)

    def state_and_lane(node: Node) -> tuple[str, int]:
        lane = 0 if node in main_line else 1
        if node in finals:
            return "final answer", lane
        if graph.nodes[node]["kind"] != REVIEW:
            return "progress", lane
        if "cut" in graph.nodes[node]:
            return _CUT, lane
        return "review, kept", lane

    ordered = sorted(graph, key=lambda node: min(graph.nodes[node]["steps"]))
    if len(ordered) <= _MOST_UNFOLDED_NODES:
        return [_Row([node], *state_and_lane(node)) for node in ordered]
    return [_Row(list(nodes), state, lane) for (state, lane), nodes in groupby(ordered, state_and_lane)]


def _bar(pruned: PrunedTrace, rows: Sequence[_Row], characters: int) -> Iterator[str]:
    """The whole trace from left to right, to scale."""
    state_of_step: dict[int, str] = {}
    for row in rows:
        for node in row.nodes:
            state_of_step |= dict.fromkeys(pruned.graph.nodes[node]["steps"], row.state)
    x = float(_MARGIN)
    for state, indices in groupby(sorted(state_of_step), state_of_step.__getitem__):
        width = sum(len(pruned.steps[index]) for index in indices) / characters * (_WIDTH - 2 * _MARGIN)
        yield f'<rect x="{x:.2f}" y="56" width="{width:.2f}" height="16" fill="{_COLOURS[state]}"/>'
        x += width


def _legend() -> Iterator[str]:
    for position, state in enumerate(_COLOURS):
        x = _MARGIN + 6 + 120 * position
        yield _marker(state, x, 88) + _text(x + 12, 92, state, f'fill="{_GREY}"')
    hint = "The bar is the text, to scale. A line runs down to each node that uses another."
    yield _text(_WIDTH - _MARGIN, 92, hint, f'fill="{_GREY}" text-anchor="end"')


def _edges(pruned: PrunedTrace, rows: Sequence[_Row]) -> Iterator[str]:
    """A path for each edge between two rows. In SVG's paths, V is a vertical line, and Q and C are Bézier curves."""
    row_of_node = {node: position for position, row in enumerate(rows) for node in row.nodes}
    lane_lengths = [0, 0]
    rank_in_lane = []
    for row in rows:
        rank_in_lane.append(lane_lengths[row.lane])
        lane_lengths[row.lane] += 1

    row_edges = {(row_of_node[source], row_of_node[user]) for source, user in pruned.graph.edges}
    for start, end in sorted(row_edges):
        if start == end:
            continue
        x1, y1 = _LANE_X[rows[start].lane], _y(start)
        x2, y2 = _LANE_X[rows[end].lane], _y(end)
        if x1 != x2:  # down the gap between the lanes
            middle = (x1 + x2) // 2
            path = f"Q{middle} {y1} {middle} {y1 + 11}V{y2 - 11}Q{middle} {y2} {x2} {y2}"
        elif rank_in_lane[end] == rank_in_lane[start] + 1:  # straight down to the lane's next node
            path = f"V{y2}"
        else:  # around the nodes in between, on the lane's outer side
            bulge = min(14 + 2 * abs(end - start), 36)
            bend = x1 + bulge if rows[start].lane else x1 - bulge
            path = f"C{bend} {y1} {bend} {y2} {x2} {y2}"
        touches_cut = _CUT in (rows[start].state, rows[end].state)
        colour = _CUT_EDGE_COLOUR if touches_cut else _EDGE_COLOUR
        yield f'<path d="M{x1} {y1}{path}" fill="none" stroke="{colour}" stroke-width="1.4"/>'


def _row(pruned: PrunedTrace, row: _Row, y: int) -> str:
    """A marker, a label, and why the row was cut or spared. Its whole text is the tooltip."""
    nodes = [pruned.graph.nodes[node] for node in row.nodes]
    text = "".join(pruned.steps[index] for node in nodes for index in node["steps"])
    label = str(nodes[0].get("summary") or text)
    if len(nodes) > 1:
        label = f"[{len(nodes):,} nodes] {label}"
    rules = sorted({rule for node in nodes for rule in node.get("cut", ())})
    if rules:
        note = f"cut: {' and '.join(rules)} rule"
        note_colour = _COLOURS[_CUT]
        label_style = f'fill="{_GREY}" text-decoration="line-through"'
    else:
        note = next((f"kept: {node['spared']}" for node in nodes if "spared" in node), "")
        note_colour = _GREY
        label_style = 'fill="#1a1a1a"'

    baseline = y + 4  # which centres the text on the marker
    tooltip = _escaped_line(text, _TOOLTIP_COLUMNS)
    marker = _marker(row.state, _LANE_X[row.lane], y)
    left = _text(_TEXT_X, baseline, _escaped_line(label, _LABEL_COLUMNS), f'font-family="monospace" {label_style}')
    right = _text(_WIDTH - _MARGIN, baseline, note, f'fill="{note_colour}" text-anchor="end"')
    return f"<g><title>{tooltip}</title>{marker}{left}{right}</g>"


def _marker(state: str, x: int, y: int) -> str:
    """A cross, a circle, a square or a diamond, so that the states differ in more than colour."""
    colour = _COLOURS[state]
    if state == _CUT:
        return f'<path d="M{x - 5} {y - 5}l10 10m0 -10l-10 10" stroke="{colour}" stroke-width="2.5"/>'
    if state == "progress":
        return f'<circle cx="{x}" cy="{y}" r="5" fill="{colour}"/>'
    corners = "m-6 -6h12v12h-12z" if state == "final answer" else "m0 -7l7 7l-7 7l-7 -7z"
    return f'<path d="M{x} {y}{corners}" fill="{colour}"/>'


def _text(x: int, y: int, escaped: str, style: str) -> str:
    return f'<text x="{x}" y="{y}" {style}>{escaped}</text>' if escaped else ""


def _escaped_line(text: str, columns: int) -> str:
    """The text on one line, without what XML cannot hold, and no wider than `columns`."""
    line = ""
    for character in " ".join(text[: 4 * columns].split()):
        # A wide character, such as a Chinese one, takes two columns.
        columns -= 2 if unicodedata.east_asian_width(character) in "WF" else 1
        if columns < 0:
            return escape(f"{line[:-1]}…")
        line += character if character.isprintable() else "\ufffd"
    return escape(line)


def _y(position: int) -> int:
    """The middle of a row."""
    return _HEADER_HEIGHT + _ROW_HEIGHT * position + _ROW_HEIGHT // 2
