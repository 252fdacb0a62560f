"""The reasoning graph, and the builder that needs no model.

A node has a `kind` (`progress` or `review`), its `steps` by index, and a `summary`. An edge from A to B says that B
uses A.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from typing import TypeAlias

import networkx as nx

from severa.learn.prune_traces.reading import Outcome, Reading
from severa.learn.prune_traces.steps import TRIGGER, ends_paragraph

Graph: TypeAlias = nx.DiGraph
Node = Hashable
Builder = Callable[[Reading], Graph]

PROGRESS, REVIEW = "progress", "review"
FINAL = "final answer"
SUMMARY_LENGTH = 120


def summary(text: str) -> str:
    line = " ".join(text[: 4 * SUMMARY_LENGTH].split())
    return line if len(line) <= SUMMARY_LENGTH else f"{line[: SUMMARY_LENGTH - 1]}…"


def build(reading: Reading) -> Graph:
    """The line of work runs through all but the reviews that only confirm, which hang from it.

    A node also depends on each such review in which one of its values first appeared. Its other sources are above it on
    the line already.
    """
    graph = nx.DiGraph()
    asides: dict[int, Node] = {}
    line: Node | None = None
    for number, (steps, outcome) in enumerate(_units(reading), 1):
        node = FINAL if steps == reading.ending.final else number
        text = "".join(reading.steps[steps.start : steps.stop])
        graph.add_node(node, kind=REVIEW if outcome else PROGRESS, steps=list(steps), summary=summary(text))
        origins = {reading.origins[value] for index in steps for value in reading.cues[index].values}
        graph.add_edges_from((asides[origin], node) for origin in sorted(origins) if origin in asides)
        if line is not None:
            graph.add_edge(line, node)
        if outcome == "confirms":
            asides |= dict.fromkeys(steps, node)
        else:
            line = node
    return graph


def fault(graph: Graph, steps: int) -> str:
    """Why a builder's graph cannot be pruned, or nothing."""
    if not nx.is_directed_acyclic_graph(graph):
        return "the graph has a cycle"
    if any(kind not in (PROGRESS, REVIEW) for _, kind in graph.nodes(data="kind")):
        return "a node is neither progress nor review"
    held = [own for _, own in graph.nodes(data="steps")]
    if not all(held) or sorted(index for own in held for index in own) != list(range(steps)):
        return "the nodes do not hold each step once"
    return ""


def _units(reading: Reading) -> Iterator[tuple[range, Outcome | None]]:
    marked: list[tuple[range, Outcome | None]] = [(review.steps, review.outcome) for review in reading.reviews]
    reached = 0
    for steps, outcome in sorted([*marked, (reading.ending.final, None)], key=lambda unit: unit[0].start):
        yield from ((unit, None) for unit in _progress(reading, range(reached, steps.start)))
        yield steps, outcome
        reached = steps.stop
    yield from ((unit, None) for unit in _progress(reading, range(reached, len(reading.steps))))


def _progress(reading: Reading, steps: range) -> Iterator[range]:
    """A unit of work ends once it has a result, at the next trigger word or paragraph."""
    start, has_result = steps.start, False
    for index in steps:
        if has_result and (TRIGGER.match(reading.steps[index]) or ends_paragraph(reading.steps[index - 1])):
            yield range(start, index)
            start, has_result = index, False
        values = reading.cues[index].values
        has_result |= any(reading.origins[value] == index for value in values) or (index - start > 3 and not values)
    if steps:
        yield range(start, steps.stop)
