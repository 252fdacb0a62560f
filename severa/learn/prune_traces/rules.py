"""The paper's two rules, each judged on the whole graph."""

from __future__ import annotations

from itertools import islice

import networkx as nx

from severa.learn.prune_traces.graphs import REVIEW, Graph, Node
from severa.learn.prune_traces.settings import PruneSettings

BRANCH, DEPTH = "branch", "depth"


def redundant(graph: Graph, terminal: Node, settings: PruneSettings) -> dict[Node, tuple[str, ...]]:
    """The review nodes that a rule would cut, each with the rules that would."""
    roots = [node for node, parents in graph.in_degree if not parents]
    depths = {node: depth for depth, layer in enumerate(nx.bfs_layers(graph, roots)) for node in layer}
    found = {}
    for node, kind in graph.nodes(data="kind"):
        if kind == REVIEW and node != terminal:
            # Counting stops at k, or a long trace would take quadratic time.
            few = len([*islice(nx.dfs_edges(graph, node), settings.descendants)]) < settings.descendants
            late = depths[terminal] > 0 and depths[node] / depths[terminal] > settings.depth
            if few or late:
                found[node] = (BRANCH,) * few + (DEPTH,) * late
    return found
