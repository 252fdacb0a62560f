"""Prunes one trace."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import networkx as nx

from severa.errors import SeveraError
from severa.learn.prune_traces.graphs import PROGRESS, REVIEW, Builder, Graph, Node, build, fault, summary
from severa.learn.prune_traces.reading import Reading, read
from severa.learn.prune_traces.rules import redundant
from severa.learn.prune_traces.settings import DEFAULTS, PruneSettings
from severa.learn.prune_traces.steps import split

__all__ = ["Builder", "PruneSettings", "Pruned", "prune"]


@dataclass(frozen=True)
class Pruned:
    steps: Sequence[str]
    """Joined, they are the trace as it was given."""
    kept: Sequence[int]
    """Indices into `steps`, rising."""
    graph: Graph
    """All of it. A node that was cut has the rules that did so as `cut`; one that was spared has why as `spared`."""
    failure: str = ""
    """Why the builder's graph could not be used. If there is a reason, nothing was cut."""

    @property
    def text(self) -> str:
        return "".join(self.steps[index] for index in self.kept)

    @property
    def nodes(self) -> int:
        return len(self.graph)

    @property
    def review_nodes(self) -> int:
        return sum(kind == REVIEW for _, kind in self.graph.nodes(data="kind"))


def prune(
    thinking: str, settings: PruneSettings = DEFAULTS, *, builder: Builder | None = None, answer: str = ""
) -> Pruned:
    """`answer` is the reply that followed the reasoning, or just its result. It helps to find the final answer.

    >>> prune("Tom has 3 + 4 = 7 pens. Wait, let me check. 4 + 3 = 7. Correct. So the answer is 7.").text
    'Tom has 3 + 4 = 7 pens. So the answer is 7.'
    """
    steps = split(thinking, settings.split)
    if not thinking.strip():
        return Pruned(steps, range(len(steps)), nx.DiGraph())
    reading = read(steps, answer)
    graph, failure = _built(builder, reading) if builder else (build(reading), "")
    owners = {index: node for node, own in graph.nodes(data="steps") for index in own}
    terminal = owners[reading.ending.final[-1]]
    graph.nodes[terminal]["final"] = True
    cut = redundant(graph, terminal, settings)
    spared = _spared(graph, reading, owners, set(cut), nx.ancestors(graph, terminal) if settings.protect else set())
    nx.set_node_attributes(graph, {node: rules for node, rules in cut.items() if node not in spared}, "cut")
    nx.set_node_attributes(graph, spared, "spared")
    kept = [index for index in range(len(steps)) if "cut" not in graph.nodes[owners[index]]]
    return Pruned(steps, kept, graph, failure)


def _built(builder: Builder, reading: Reading) -> tuple[Graph, str]:
    try:
        graph = builder(reading)
        if not (failure := fault(graph, len(reading.steps))):
            return graph, ""
    except SeveraError:  # a misconfigured model or a spent budget would be the same for every trace
        raise
    except Exception as error:
        failure = str(error) or type(error).__name__
    whole = nx.DiGraph()
    whole.add_node(1, kind=PROGRESS, steps=list(range(len(reading.steps))), summary=summary(reading.steps[0]))
    return whole, failure


def _spared(
    graph: Graph, reading: Reading, owners: dict[int, Node], cut: set[Node], ancestors: set[Node]
) -> dict[Node, str]:
    """Those of `cut` that must stay, and why. This rests on the text, so it holds whatever the builder made of it."""
    spared = dict.fromkeys(ancestors & cut, "the answer depends on it")
    corrections = (index for review in reading.reviews if review.outcome == "corrects" for index in review.steps)
    spared |= {owners[index]: "it makes a correction" for index in corrections if owners[index] in cut}
    answers = (*reading.ending.final, *reading.ending.stated)
    spared |= {owners[index]: "it gives the answer" for index in answers if owners[index] in cut}
    waiting = [node for node in graph if node not in cut or node in spared]
    while waiting:
        values = {value for index in graph.nodes[waiting.pop()]["steps"] for value in reading.cues[index].values}
        for source in {owners[reading.origins[value]] for value in values}:
            if source in cut and source not in spared:
                spared[source] = "a step that stays uses a value from it"
                waiting.append(source)
    return spared
