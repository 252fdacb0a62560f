"""The reasoning graph, and the builder that needs no model.

A node has a `kind` (`progress` or `review`), its `steps` by index, and a `summary`. An edge from A to B says that B
uses A.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from itertools import chain
from typing import TypeAlias

import networkx as nx

from severa.learn.prune_traces.reviews import ReviewOutcome, TraceAnalysis
from severa.learn.prune_traces.steps import TRIGGER, ends_paragraph

Graph: TypeAlias = nx.DiGraph
Node = Hashable
GraphBuilder = Callable[[TraceAnalysis], Graph]

PROGRESS = "progress"
REVIEW = "review"
FINAL = "final answer"
"""The name of the node that gives the answer. The others are numbered from 1."""

_SUMMARY_LENGTH = 120
_STEPS_WITHOUT_RESULT = 3
"""After so many steps, work that has no values counts as having a result."""


def summarize(text: str) -> str:
    """A node's summary: the start of its text, on one line."""
    line = " ".join(text[: 4 * _SUMMARY_LENGTH].split())
    return line if len(line) <= _SUMMARY_LENGTH else f"{line[: _SUMMARY_LENGTH - 1]}…"


def build_graph(analysis: TraceAnalysis) -> Graph:
    """Build the graph from the wording: a main line of work, from which hang the reviews that only confirm.

    A node also depends on each such review in which one of its values first appeared. Its other sources are above it on
    the main line already.
    """
    graph = nx.DiGraph()
    side_branch_of_step: dict[int, Node] = {}
    last_on_main_line: Node | None = None
    for number, (steps, outcome) in enumerate(_passages(analysis), 1):
        node = FINAL if steps == analysis.ending.final else number
        text = "".join(analysis.steps[steps.start : steps.stop])
        graph.add_node(node, kind=REVIEW if outcome else PROGRESS, steps=list(steps), summary=summarize(text))

        # Data dependencies on side branches, and then the edge along the main line.
        origins = {analysis.origins[value] for index in steps for value in analysis.cues[index].values}
        for origin in sorted(origins):
            if origin in side_branch_of_step:
                graph.add_edge(side_branch_of_step[origin], node)
        if last_on_main_line is not None:
            graph.add_edge(last_on_main_line, node)
        # Nothing follows on from a review that only confirms, so it has few descendants and the branch rule can cut it.
        if outcome == "confirms":
            side_branch_of_step |= dict.fromkeys(steps, node)
        else:
            last_on_main_line = node
    return graph


def graph_error(graph: Graph, step_count: int) -> str:
    """Why a builder's graph cannot be pruned, or the empty string."""
    if not nx.is_directed_acyclic_graph(graph):
        return "the graph has a cycle"
    if any(kind not in (PROGRESS, REVIEW) for _, kind in graph.nodes(data="kind")):
        return "a node is neither progress nor review"
    steps_by_node = [steps for _, steps in graph.nodes(data="steps")]
    if all(steps_by_node) and sorted(chain.from_iterable(steps_by_node)) == list(range(step_count)):
        return ""
    return "the nodes do not hold each step once"


def _passages(analysis: TraceAnalysis) -> Iterator[tuple[range, ReviewOutcome | None]]:
    """The steps of each node in order, with the outcome if it is a review."""
    marked: list[tuple[range, ReviewOutcome | None]] = [(review.steps, review.outcome) for review in analysis.reviews]
    marked.append((analysis.ending.final, None))
    position = 0
    for steps, outcome in sorted(marked, key=lambda passage: passage[0].start):
        for work in _units_of_work(analysis, range(position, steps.start)):
            yield work, None
        yield steps, outcome
        position = steps.stop
    for work in _units_of_work(analysis, range(position, len(analysis.steps))):
        yield work, None


def _units_of_work(analysis: TraceAnalysis, steps: range) -> Iterator[range]:
    """Split steps that make progress. A unit ends once it has a result, at the next trigger word or paragraph."""
    start = steps.start
    has_result = False
    for index in steps:
        if has_result and (TRIGGER.match(analysis.steps[index]) or ends_paragraph(analysis.steps[index - 1])):
            yield range(start, index)
            start = index
            has_result = False
        values = analysis.cues[index].values
        has_new_value = any(analysis.origins[value] == index for value in values)
        if has_new_value or (not values and index - start > _STEPS_WITHOUT_RESULT):
            has_result = True
    if steps:
        yield range(start, steps.stop)
